#include "sentry/mm/call_memory.h"

#include <sys/mman.h>

#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kFrameSize = 32 * kKiB;

}  // namespace

void CallMemory::attach(platform::Courier* courier) {
  courier_ = courier;
  windows_ = {};
  expects_output_ = false;
}

void CallMemory::expect_output(Address start) {
  const Memory& memory = task_.memory();
  const bool is_alone = task_.resources.memory.use_count() == 1;
  if (std::exchange(version_, memory.version()) != version_ || !is_alone) windows_ = {};
  expects_output_ = true;
  // Another thread could protect a page before the courier gets there, but not a frame that is in
  // use.
  const Address frame{task_.registers.rsp};
  const Range safe = is_alone ? Range{{0}, kUserSpaceEnd} : Range{frame, frame + kFrameSize};
  if (start.is_null() || !safe.contains(start) || memory.is_changing() ||
      cannot_fault({start, start + 1})) {
    return;
  }
  // A file's pages can go at any time.
  const Mapping* mapping = memory.mappings().find(start);
  if (mapping == nullptr || mapping->backing.get() || (mapping->protection & PROT_WRITE) == 0)
    return;
  windows_ = {mapping->range.clipped_to(safe), windows_[0]};
}

void CallMemory::end_call() {
  expects_output_ = false;
  if (courier_ != nullptr) courier_->forget_inputs();
}

void CallMemory::settle() {
  if (courier_ != nullptr && task_.resources.memory) {
    courier_->settle(task_.memory().space(), {{0}, kUserSpaceEnd});
  }
}

bool CallMemory::cannot_fault(Range range) const {
  return !range.empty() && version_ == task_.memory().version() &&
         (windows_[0].contains(range) || windows_[1].contains(range));
}

size_t CallMemory::read(Address from, MutableBytes into) {
  platform::AddressSpace& space = task_.memory().space();
  if (courier_ != nullptr) {
    if (courier_->fetch(from, into)) return into.size();
    courier_->settle(space, {from, from + into.size()});
  }
  return space.read(from, into);
}

size_t CallMemory::write(Address to, Bytes from) {
  platform::AddressSpace& space = task_.memory().space();
  if (courier_ != nullptr) {
    const Range range{to, to + from.size()};
    if (expects_output_ && cannot_fault(range) && courier_->send(to, from)) return from.size();
    courier_->settle(space, range);
    courier_->forget_inputs();
  }
  return space.write(to, from);
}

}  // namespace cordon::sentry
