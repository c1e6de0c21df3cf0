#include "tools/fuzz/machine/address_space.h"

#include <sys/mman.h>

#include <csignal>

#include "tools/fuzz/machine/descriptors.h"

namespace cordon::fuzz {
namespace {

constexpr uint32_t kAnyAccess = PROT_READ | PROT_WRITE | PROT_EXEC;

bool is_failure_due() { return Descriptors::current().host().is_failure_due(); }

void begin_slow_call() { Descriptors::current().host().check_may_wait(); }

void check_range(Range range) {
  CHECK(page_aligned(range.start.value) && page_aligned(range.end.value));
  CHECK(range.start < range.end && SimulatedSpace::kGuest.contains(range));
}

}  // namespace

Result<void> SimulatedSpace::apply(std::span<const platform::Change> changes) {
  begin_slow_call();
  if (is_dead_) return Errno{ESRCH};
  for (const platform::Change& one : changes) {
    const Result<void> made =
        is_failure_due() ? Errno{ENOMEM}
                         : std::visit([this](const auto& kind) { return this->change(kind); }, one);
    if (made.ok()) continue;
    is_dead_ = changes.size() > 1;
    return made;
  }
  return {};
}

Result<void> SimulatedSpace::change(const platform::Map& map) {
  CHECK((map.protection & ~kAnyAccess) == 0 && page_aligned(map.offset) &&
        (map.file || !map.shared));
  Area area{map.range, map.protection, map.shared};
  check_range(map.range);
  if (map.file) {
    const Description& opened = Descriptors::current().at(map.file->get());
    area.may_write = opened.is_writable || !map.shared;
    area.file = opened.file;
    area.offset = map.offset;
    if (map.offset > INT64_MAX - map.range.size()) return Errno{EOVERFLOW};
    if ((map.protection & PROT_WRITE) != 0 && !area.may_write) return Errno{EACCES};
  }
  TRY(change(platform::Unmap{map.range}));
  areas_[map.range.start] = std::move(area);
  return {};
}

Result<void> SimulatedSpace::change(const platform::Unmap& unmap) {
  const auto [first, last] = isolate(unmap.range);
  areas_.erase(first, last);
  return change(platform::Discard{unmap.range});
}

Result<void> SimulatedSpace::change(const platform::Protect& protect) {
  CHECK((protect.protection & ~kAnyAccess) == 0);
  const auto [first, last] = isolate(protect.range);
  if (!covers(protect.range)) return Errno{ENOMEM};
  for (auto area = first; area != last; ++area) {
    if ((protect.protection & PROT_WRITE) != 0 && !area->second.may_write) return Errno{EACCES};
  }
  for (auto area = first; area != last; ++area) area->second.protection = protect.protection;
  return {};
}

Result<void> SimulatedSpace::change(const platform::Move& move) {
  check_range(move.from);
  check_range(move.to);
  const bool stays = move.to.start == move.from.start;
  CHECK(move.to.size() >= move.from.size() && (stays || !move.to.overlaps(move.from)));
  const Area* source = find(move.from.start);
  if (source == nullptr || !covers(move.from)) return Errno{EFAULT};
  Area moved = *source;
  moved.offset = source->offset_of(move.from.start);
  moved.range = move.to;
  for (auto [area, last] = isolate(move.from); area != last; ++area) {
    const Area& part = area->second;
    const bool is_alike =
        part.protection == moved.protection && part.is_shared == moved.is_shared &&
        part.file == moved.file &&
        (!part.file || part.offset == moved.offset + (part.range.start - move.from.start));
    CHECK(is_alike);
  }

  if (!stays) {
    TRY(change(platform::Unmap{move.to}));
  } else if (areas_.lower_bound(move.from.end) != areas_.lower_bound(move.to.end)) {
    return Errno{ENOMEM};
  }
  private_pages_.move(move.from.start.value, move.from.end.value, move.to.start.value);
  if (const auto [first, last] = isolate(move.from); stays || !move.keep_source)
    areas_.erase(first, last);
  areas_[move.to.start] = std::move(moved);
  return {};
}

Result<void> SimulatedSpace::change(const platform::Populate& populate) {
  const auto [first, last] = isolate(populate.range);
  if (!covers(populate.range)) return Errno{ENOMEM};
  for (auto area = first; area != last; ++area) {
    const auto fault =
        fault_at(area->second.range.end - 1, populate.for_writing ? PROT_WRITE : PROT_READ);
    if (fault) return Errno{fault->signal == SIGBUS ? EFAULT : EINVAL};
  }
  return {};
}

Result<void> SimulatedSpace::change(const platform::Discard& discard) {
  check_range(discard.range);
  private_pages_.clear(discard.range.start.value, discard.range.end.value);
  return {};
}

Result<void> SimulatedSpace::change(const platform::Pin& pin) {
  check_range(pin.range);
  if (!covers(pin.range)) return Errno{ENOMEM};
  return {};
}

Result<std::unique_ptr<platform::AddressSpace>> SimulatedSpace::fork() {
  begin_slow_call();
  if (is_dead_ || is_failure_due()) return Errno{ENOMEM};
  return std::make_unique<SimulatedSpace>(*this);
}

Result<std::unique_ptr<platform::Context>> SimulatedSpace::create_context() {
  begin_slow_call();
  if (is_dead_ || is_failure_due()) return Errno{EAGAIN};
  return contexts_(*this);
}

size_t SimulatedSpace::read(Address from, MutableBytes into) {
  size_t done = 0;
  while (done < into.size()) {
    const Address at = from + done;
    const MutableBytes part = into.subspan(done, part_in_page(at.value, into.size() - done));
    if (fault_at(at, PROT_READ) || !Descriptors::current().take_copy(part.size())) break;
    if (const Area& area = *find(at); area.file && !private_pages_.has(at.value)) {
      area.file->pages.read(area.offset_of(at), part);
    } else {
      private_pages_.read(at.value, part);
    }
    done += part.size();
  }
  return done;
}

size_t SimulatedSpace::write(Address to, Bytes from) {
  size_t done = 0;
  while (done < from.size()) {
    const Bytes part = from.subspan(done, part_in_page((to + done).value, from.size() - done));
    if (!write_in_page(to + done, part)) break;
    done += part.size();
  }
  return done;
}

bool SimulatedSpace::write_in_page(Address to, Bytes from) {
  if (fault_at(to, PROT_WRITE) || !Descriptors::current().take_copy(from.size())) return false;
  const Area& area = *find(to);
  if (area.is_shared) return area.file->pages.write(area.offset_of(to), from);
  if (area.file && !private_pages_.has(to.value)) {
    Page original;
    area.file->pages.read(page_down(area.offset_of(to)), original);
    if (!private_pages_.write(page_down(to.value), original)) return false;
  }
  return private_pages_.write(to.value, from);
}

Result<bool> SimulatedSpace::compare_exchange(Address word, uint32_t expected, uint32_t desired) {
  begin_slow_call();
  CHECK(word.value % sizeof expected == 0);
  uint32_t found = 0;
  if (read(word, mutable_bytes_of(found)) == 0) return Errno{EFAULT};
  if (found == expected && write(word, bytes_of(desired)) == 0) return Errno{EFAULT};
  return found == expected;
}

Result<void> SimulatedSpace::residency(Address start, MutableBytes pages) {
  begin_slow_call();
  check_range({start, start + pages.size() * kPageSize});
  if (is_failure_due() || !Descriptors::current().take_copy(16 * pages.size()))
    return Errno{ENOMEM};
  for (size_t index = 0; index < pages.size(); ++index) {
    pages[index] = static_cast<std::byte>(private_pages_.has(start.value + index * kPageSize));
  }
  return {};
}

std::optional<platform::Stop::Fault> SimulatedSpace::fault_at(Address address,
                                                              uint32_t protection) const {
  constexpr uint64_t kPageFault = 14;
  const Area* area = is_dead_ ? nullptr : find(address);
  if (area == nullptr) return {{SIGSEGV, SEGV_MAPERR, address, kPageFault}};
  if ((area->protection & (protection == PROT_READ ? PROT_READ | PROT_WRITE : protection)) == 0) {
    return {{SIGSEGV, SEGV_ACCERR, address, kPageFault}};
  }
  if (area->file && page_down(area->offset_of(address)) >= area->file->size()) {
    return {{SIGBUS, BUS_ADRERR, address, kPageFault}};
  }
  return std::nullopt;
}

const SimulatedSpace::Area* SimulatedSpace::find(Address address) const {
  const auto after = areas_.upper_bound(address);
  if (after == areas_.begin()) return nullptr;
  const Area& area = std::prev(after)->second;
  return area.range.contains(address) ? &area : nullptr;
}

bool SimulatedSpace::covers(Range range) const {
  while (!range.empty()) {
    const Area* area = find(range.start);
    if (area == nullptr) return false;
    range.start = area->range.end;
  }
  return true;
}

void SimulatedSpace::split_at(Address address) {
  const Area* whole = find(address);
  if (whole == nullptr || whole->range.start == address) return;
  Area upper = *whole;
  upper.offset = whole->offset_of(address);
  upper.range.start = areas_[whole->range.start].range.end = address;
  areas_[address] = std::move(upper);
}

auto SimulatedSpace::isolate(Range range) -> std::pair<Areas::iterator, Areas::iterator> {
  check_range(range);
  split_at(range.start);
  split_at(range.end);
  return {areas_.lower_bound(range.start), areas_.lower_bound(range.end)};
}

}  // namespace cordon::fuzz
