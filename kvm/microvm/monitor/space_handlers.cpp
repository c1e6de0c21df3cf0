// Address spaces.
#include <algorithm>

#include "kvm/microvm/monitor/changes.h"
#include "kvm/microvm/monitor/handlers.h"
#include "platform/base/arithmetic.h"

namespace cordon::microvm::handlers {
namespace {

// How many of `size` bytes from `start` lie inside `range`.
size_t size_inside(Range range, Address start, size_t size) {
  return range.contains(start) ? std::min(size, range.end - start) : 0;
}

}  // namespace

Result<Handle> create_space(Thread& caller, int64_t parent) {
  Machine& machine = caller.machine;
  const SpaceRef original =
      parent == kNoHandle ? nullptr : TRY(machine.handles.get<SpaceRef>(parent));
  auto space = std::make_shared<GuestSpace>();
  space->share = TRY(machine.spaces.take());
  space->memory =
      TRY(original ? original->memory->fork() : machine.platform.create_address_space());
  return machine.handles.add(std::move(space));
}

Result<void> change(Thread& caller, int64_t space, Address changes, AtMost<kMaxChanges> count) {
  const Machine& machine = caller.machine;
  const SpaceRef guest = space == kOwnSpace ? nullptr : TRY(machine.handles.get<SpaceRef>(space));
  if (count.value == 0) return {};
  std::vector<Change> requests(count.value);
  TRY(caller.memory.copy_in(changes, std::as_writable_bytes(std::span(requests))));

  std::vector<platform::Change> checked;
  checked.reserve(requests.size());
  for (const Change& request : requests) {
    checked.push_back(TRY(decode_change(request, machine.guest_range(), machine.handles)));
    if (!guest && !is_plain_memory(request)) return Errno{EPERM};
  }
  return (guest ? *guest->memory : caller.memory.space()).apply(checked);
}

Result<size_t> copy(Thread& caller, const SpaceRef& space, Direction direction, Address start,
                    Address buffer, Size size) {
  TRY(caller.memory.check(buffer, size.value));
  const platform::Platform::Layout& layout = caller.machine.platform.layout();
  const bool reads_vdso = direction == Direction::kFromSpace && layout.vdso.contains(start);
  const size_t inside = size_inside(reads_vdso ? layout.vdso : layout.guest, start, size.value);
  if (inside == 0) return size_t{0};

  const Scratch scratch = TRY(caller.scratch(inside));
  if (direction == Direction::kToSpace) {
    TRY(caller.memory.copy_in(buffer, scratch.bytes()));
    return space->memory->write(start, scratch.bytes());
  }
  const size_t copied = space->memory->read(start, scratch.bytes());
  TRY(caller.memory.copy_out(buffer, scratch.bytes().first(copied)));
  return copied;
}

Result<bool> compare_exchange(Thread& caller, const SpaceRef& space, Word word, uint32_t expected,
                              uint32_t desired) {
  if (!caller.machine.guest_range().contains(word.address)) return Errno{EFAULT};
  return space->memory->compare_exchange(word.address, expected, desired);
}

Result<uint64_t> measure(Thread& caller, const SpaceRef& space, Address start, Address pages,
                         Size count, Gauge gauge) {
  if (count.value != 0) {
    const Range range{start, start + count.value * kPageSize};
    if (!is_page_range(range, caller.machine.guest_range())) return Errno{EINVAL};
    const Scratch resident = TRY(caller.scratch(count.value));
    std::ranges::fill(resident.bytes(), std::byte{0});  // In case the platform skips a page.
    TRY(space->memory->residency(start, resident.bytes()));
    TRY(caller.memory.copy_out(pages, resident.bytes()));
  }
  if (gauge == Gauge::kPeak) return space->memory->peak_resident_size();
  if (gauge == Gauge::kPrivate) return space->memory->private_size();
  const platform::Platform::Exits exits = TRY(caller.machine.platform.count_exits());
  return gauge == Gauge::kExits ? exits.all : exits.faults;
}

Result<void> barrier(Thread& caller) { return caller.machine.platform.memory_barrier(); }

}  // namespace cordon::microvm::handlers
