// Files in the VM's physical memory. A window is a shared host mapping of part of a file, so guests
// use the host's page cache itself. It lasts while some page table points into it.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "kvm/vm/physical_memory.h"

namespace cordon::kvm {

// A file, and the access that its windows have.
struct MappedFile {
  SharedFd fd;
  bool writable = false;

  // Fails as the host's mmap would. The result is writable if that is wanted and `fd` allows it.
  static Result<MappedFile> check(SharedFd fd, bool wants_writing);

  auto operator<=>(const MappedFile&) const = default;
};

class FileWindows {
 public:
  static constexpr uint64_t kSize = 2 * kMiB;

  explicit FileWindows(PhysicalMemory& memory) : memory_(memory) {}

  // Where the page at `offset` is. This adds a user to its window. ENOMEM if there are too many.
  Result<Physical> acquire(const MappedFile& file, uint64_t offset);
  // The window that `page` is in has a user already.
  void add_users(Physical page, uint64_t count);
  // Drops a user for each. No vCPU may still reach them by way of that user.
  void release(std::span<const Physical> pages);

 private:
  using Places = std::map<std::pair<MappedFile, uint64_t>, Physical>;
  struct Window {
    Places::iterator place;
    uint64_t users;
  };

  Result<Physical> open(const MappedFile& file, uint64_t offset);
  void close(Physical window);

  PhysicalMemory& memory_;
  std::mutex mutex_;
  Places places_;
  std::unordered_map<Physical, Window> windows_;
  std::vector<Physical> vacant_;
};

}  // namespace cordon::kvm
