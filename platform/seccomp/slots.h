#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "platform/stub/pages.h"

namespace cordon::platform::seccomp {

// A piece of the memory that the sentry shares with its stubs: a mailbox, or a stub's order and
// report pages.
struct Slot {
  static constexpr uint64_t kSize = sizeof(stub::Mailbox);

  uint64_t offset;  // In the pool's file.
  std::byte* bytes;

  template <class T>
  [[nodiscard]] T& as(size_t at = 0) const {
    return *reinterpret_cast<T*>(bytes + at);
  }
};

class SlotPool {
 public:
  static Result<std::unique_ptr<SlotPool>> create();
  SlotPool(UniqueFd file, void* mapping);
  ~SlotPool();

  [[nodiscard]] int fd() const { return file_.get(); }
  // All zeros. EAGAIN when there are none left.
  Result<Slot> take();
  void give_back(Slot slot);

 private:
  UniqueFd file_;
  std::byte* mapping_;
  std::mutex mutex_;
  uint64_t ever_used_ = 0;
  std::vector<Slot> free_;
};

// The slots that one address space has mapped. Each of its host processes keeps a reference until
// it is reaped, so no slot goes to another address space while this one could still write to it.
class SlotLease {
 public:
  explicit SlotLease(SlotPool& pool) : pool_(pool) {}
  SlotLease(const SlotLease&) = delete;
  SlotLease& operator=(const SlotLease&) = delete;
  ~SlotLease();

  [[nodiscard]] int fd() const { return pool_.fd(); }
  Result<Slot> add();

 private:
  SlotPool& pool_;
  std::vector<Slot> slots_;
};

}  // namespace cordon::platform::seccomp
