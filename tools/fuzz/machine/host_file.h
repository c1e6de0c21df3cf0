// The files of the in-process machine's host, which are objects in the heap.
#pragma once

#include <sys/stat.h>

#include <array>
#include <map>
#include <memory>

#include "platform/base/arithmetic.h"
#include "platform/base/bytes.h"
#include "platform/base/result.h"

namespace cordon::fuzz {

using Page = std::array<std::byte, kPageSize>;

// Sparse bytes. A copy shares its pages until one is written.
class Pages {
 public:
  // These do not count against the host's.
  static Pages of(Bytes contents);

  // These stay within one page. `write` fails once the host has run out.
  void read(uint64_t offset, MutableBytes into) const;
  [[nodiscard]] bool write(uint64_t offset, Bytes from);

  [[nodiscard]] bool has(uint64_t offset) const { return pages_.contains(page_down(offset)); }
  [[nodiscard]] size_t count() const { return pages_.size(); }
  // The first offset from this one on that is in a page, or that is not.
  [[nodiscard]] std::optional<uint64_t> find_data(uint64_t offset) const;
  [[nodiscard]] uint64_t find_hole(uint64_t offset) const;

  // Gives pages of zeros where there are none, until the host has run out.
  [[nodiscard]] bool provide(uint64_t start, uint64_t end);
  void clear(uint64_t start, uint64_t end);
  // Of whole pages, to where there are none.
  void move(uint64_t start, uint64_t end, uint64_t destination);

 private:
  std::map<uint64_t, std::shared_ptr<Page>> pages_;
};

// How much of `size` bytes at `offset` is in the first page.
constexpr size_t part_in_page(uint64_t offset, size_t size) {
  return std::min(size, kPageSize - offset % kPageSize);
}

struct HostFile {
  // A new one, with no name yet.
  static std::shared_ptr<HostFile> create(uint32_t mode);
  ~HostFile();

  [[nodiscard]] bool is(uint32_t type) const { return (status.st_mode & S_IFMT) == type; }
  [[nodiscard]] uint64_t size() const { return static_cast<uint64_t>(status.st_size); }
  [[nodiscard]] struct stat current_status() const;

  size_t read(uint64_t offset, MutableBytes into) const;
  Result<size_t> write(uint64_t offset, Bytes from);
  Result<void> resize(uint64_t size);
  Result<void> allocate(int mode, uint64_t offset, uint64_t size);
  void note_change(bool of_contents);

  struct stat status {};
  Pages pages;
  std::string link_target;
  std::map<std::string, std::string> xattrs;
  std::map<std::string, std::shared_ptr<HostFile>, std::less<>> children;
};

}  // namespace cordon::fuzz
