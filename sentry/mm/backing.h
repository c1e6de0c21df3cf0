#pragma once

#include <map>
#include <memory>

#include "platform/base/budget.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::sentry {

class Memory;
class Task;

// The host file behind mappings. A guest file has at most one at a time, so this object and an
// offset name a shared futex.
class Backing : public std::enable_shared_from_this<Backing> {
 public:
  // `charge` is for contents that no file system accounts for.
  explicit Backing(SharedFd file, std::optional<Charge> charge = {})
      : file_(std::move(file)), charge_(std::move(charge)) {}

  [[nodiscard]] const SharedFd& file() const { return file_; }
  // For another descriptor of the same host file, with no less access.
  void upgrade(SharedFd file) { file_ = std::move(file); }

  // Whether a shared mapping exists that is writable or could be made so.
  [[nodiscard]] bool is_mapped_for_writing() const { return writers_ != 0; }
  [[nodiscard]] bool is_mapped_shared() const { return !sharers_.empty(); }
  [[nodiscard]] size_t shared_mapping_count() const;

  // For copy-up: makes every shared mapping of this show `successor`, which has the same contents.
  // Takes kAddressSpace.
  void move_shared_mappings(Task& task, const std::shared_ptr<Backing>& successor);

  // This, or what its shared mappings have been moved to.
  std::shared_ptr<Backing> current() { return successor_ ? successor_ : shared_from_this(); }

  bool is_in_memory = false;  // Its pages count against the limit on memory.
  // If set, this names its futexes instead, since the host file may have other backings.
  std::shared_ptr<const void> futex_name;

 private:
  friend class BackingUse;
  struct Sharer {
    Memory* memory;
    size_t mappings = 0;
  };

  SharedFd file_;
  std::optional<Charge> charge_;
  std::shared_ptr<Backing> successor_;
  std::map<uint64_t, Sharer> sharers_;  // By Memory::id.
  size_t writers_ = 0;
};

// One mapping's reference to its Backing, which it keeps informed.
class BackingUse {
 public:
  BackingUse() = default;
  // `sharer` is null for a private mapping.
  BackingUse(std::shared_ptr<Backing> backing, Memory* sharer, bool may_write);
  BackingUse(const BackingUse& other) : BackingUse(other.backing_, other.sharer_, other.writer_) {}
  BackingUse& operator=(BackingUse other) noexcept;
  ~BackingUse();

  [[nodiscard]] const std::shared_ptr<Backing>& get() const { return backing_; }

 private:
  std::shared_ptr<Backing> backing_;
  Memory* sharer_ = nullptr;
  bool writer_ = false;
};

}  // namespace cordon::sentry
