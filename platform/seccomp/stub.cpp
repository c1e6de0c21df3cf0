#include "platform/seccomp/stub.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "platform/base/arithmetic.h"
#include "platform/seccomp/guest_thread.h"

namespace cordon::platform::seccomp {
namespace {

constexpr uint64_t kMailboxes = stub::kBase + STUB_MAILBOXES;
constexpr uint64_t kOutput = stub::kBase + STUB_REPORT + offsetof(stub::Report, output);

// process_vm_readv asks for PROT_READ, which on x86 any writable page has anyway.
uint64_t host_protection(uint32_t protection) {
  const uint32_t known = protection & (PROT_READ | PROT_WRITE | PROT_EXEC);
  return (known & PROT_WRITE) != 0 ? known | PROT_READ : known;
}

uint64_t host_flags(const Map& map) {
  uint64_t flags = MAP_FIXED | (map.shared ? MAP_SHARED : MAP_PRIVATE);
  if (!map.file) flags |= MAP_ANONYMOUS;
  if (map.populate) flags |= MAP_POPULATE;
  if (map.sparse) flags |= MAP_NORESERVE;
  return flags;
}

// How many of `size` bytes from `start` lie inside `range`.
size_t size_inside(Range range, Address start, size_t size) {
  return range.contains(start) ? std::min(size, range.end - start) : 0;
}

template <class Call>
size_t copy_with(Call call, pid_t pid, Address guest, const void* own, size_t size) {
  const iovec local{const_cast<void*>(own), size};
  const iovec remote{reinterpret_cast<void*>(guest.value), size};
  const ssize_t copied = size == 0 ? 0 : call(pid, &local, 1, &remote, 1, 0);
  return copied < 0 ? 0 : static_cast<size_t>(copied);
}

}  // namespace

Stub::Stub(Family& family, std::unique_ptr<Controller> controller)
    : family_(family), controller_(std::move(controller)) {}

void Stub::kill() {
  controller_->kill();
  for (const Seat& seat : seats_) {
    if (const auto thread = seat.thread.lock()) thread->signal(SIGKILL);
  }
}

// Guest threads cannot go on without their control thread.
Result<void> Stub::checked(Result<void> result) {
  if (result.ok() || controller_->is_usable()) return result;
  kill();
  return Errno{ENOMEM};
}

stub::Order Stub::order_for(const Change& change) const {
  const auto on = [&](int64_t number, Range range, auto... rest) {
    // The stub's safety rests on this.
    CHECK(!range.empty() && family_.layout.guest.contains(range));
    return stub::Order{number, {range.start.value, range.size(), static_cast<uint64_t>(rest)...}};
  };
  if (const auto* map = std::get_if<Map>(&change)) {
    return on(SYS_mmap, map->range, host_protection(map->protection), host_flags(*map),
              map->file ? map->file->get() : -1, map->offset);
  }
  if (const auto* unmap = std::get_if<Unmap>(&change)) return on(SYS_munmap, unmap->range);
  if (const auto* protect = std::get_if<Protect>(&change)) {
    return on(SYS_mprotect, protect->range, host_protection(protect->protection));
  }
  if (const auto* discard = std::get_if<Discard>(&change)) {
    return on(SYS_madvise, discard->range, MADV_DONTNEED);
  }
  if (const auto* populate = std::get_if<Populate>(&change)) {
    return on(SYS_madvise, populate->range,
              populate->for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
  }
  if (const auto* pin = std::get_if<Pin>(&change)) {
    if (pin->when == Pin::When::kNever) return on(SYS_munlock, pin->range);
    return on(SYS_mlock2, pin->range, pin->when == Pin::When::kOnTouch ? MLOCK_ONFAULT : 0);
  }
  const auto& [from, to, keep_source] = std::get<Move>(change);
  CHECK(!to.empty() && family_.layout.guest.contains(to));
  if (from.start != to.start) {
    const int flags = MREMAP_MAYMOVE | MREMAP_FIXED | (keep_source ? MREMAP_DONTUNMAP : 0);
    return on(SYS_mremap, from, to.size(), flags, to.start.value);
  }
  // The last page is surely within one host mapping.
  const Address last = from.end - kPageSize;
  return on(SYS_mremap, {last, from.end}, to.end - last, 0);
}

// What is one mapping to the sentry may be several to the host, which moves one at a time.
Result<void> Stub::move(const Move& change) {
  const auto& [from, to, keep_source] = change;
  const Result<void> whole = controller_->run(std::array{order_for(change)});
  if (!whole.failed_with(EFAULT) || from.start == to.start || from.size() == kPageSize)
    return whole;
  const uint64_t half = page_down(from.size() / 2);
  if (move({{from.start, from.start + half}, {to.start, to.start + half}, keep_source}).ok() &&
      move({{from.start + half, from.end}, {to.start + half, to.end}, keep_source}).ok()) {
    return {};
  }
  controller_->kill();
  return Errno{ENOMEM};
}

Result<void> Stub::apply(std::span<const Change> changes) {
  const std::lock_guard lock(mutex_);
  if (const auto* lone = changes.size() == 1 ? std::get_if<Move>(changes.data()) : nullptr) {
    return checked(move(*lone));
  }
  std::vector<stub::Order> orders;
  for (const Change& change : changes) {
    orders.push_back(order_for(change));
    if (orders.size() < Controller::kMaxOrders && &change != &changes.back()) continue;
    const Result<void> result = controller_->run(orders);
    // Which of them failed would be only a claim.
    if (!result.ok() && changes.size() > 1) controller_->kill();
    TRY(checked(result));
    orders.clear();
  }
  return {};
}

stub::Order Stub::map_slot(uint64_t address, uint64_t offset, uint64_t size) const {
  return {SYS_mmap,
          {address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
           static_cast<uint64_t>(family_.pool->fd()), offset}};
}

Result<Stub::Seat*> Stub::find_seat() {
  // Seats with a badge are the better ones. Of the rest, the newest are the likeliest to be free.
  const size_t count = seats_.size();
  constexpr size_t kBadges = stub::Badge::kCount;
  for (size_t index = 0; index < count; ++index) {
    Seat& seat = seats_[index < kBadges ? index : count - 1 - (index - kBadges)];
    if (!seat.thread.expired()) continue;
    auto& mailbox = seat.slot.as<stub::Mailbox>();
    mailbox.baton = {};
    mailbox.is_recalled = 0;
    return &seat;
  }
  const Slot slot = TRY(controller_->slots().add());
  return &seats_.emplace_back(Seat{slot, kMailboxes + seats_.size() * Slot::kSize});
}

Result<std::unique_ptr<AddressSpace>> Stub::fork() {
  auto child = std::make_unique<Stub>(family_, TRY(Controller::create(family_)));
  Seat& seat = *TRY(child->find_seat());
  const uint64_t report = child->controller_->pages().offset + sizeof(stub::OrderPage);
  // The child lets go of every page that it shares with its parent's stub.
  const std::array orders{
      map_slot(stub::kBase + STUB_REPORT, report, sizeof(stub::Report)),
      stub::Order{SYS_munmap, {kMailboxes, stub::kEnd - kMailboxes}},
      map_slot(seat.address, seat.slot.offset, Slot::kSize),
  };
  const std::lock_guard lock(mutex_);
  auto thread = controller_->fork(*child->controller_, orders, seat.slot, seat.address);
  if (!thread.ok()) return checked(Errno{thread.failed_with(ENOMEM) ? ENOMEM : EAGAIN}).error();
  seat.mapped = true;
  seat.thread = child->first_thread_ = thread.take();
  return std::unique_ptr<AddressSpace>(std::move(child));
}

Result<std::unique_ptr<Context>> Stub::create_context() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<HostProcess> thread = std::move(first_thread_);
  Seat& seat = thread ? seats_.front() : *TRY(find_seat());
  if (!thread) {
    const std::array map{map_slot(seat.address, seat.slot.offset, Slot::kSize)};
    auto started = controller_->start_thread(std::span(map).first(seat.mapped ? 0 : 1), seat.slot,
                                             seat.address);
    if (!started.ok()) return checked(Errno{EAGAIN}).error();
    seat.mapped = true;
    seat.thread = thread = started.take();
  }
  controller_->distrust();
  return std::unique_ptr<Context>(std::make_unique<GuestThread>(
      std::move(thread), seat.slot.as<stub::Mailbox>(), family_.layout.fp, family_.yielding));
}

size_t Stub::read(Address from, MutableBytes into) {
  if (!controller_->is_usable()) return 0;
  const size_t size = std::max(size_inside(family_.layout.guest, from, into.size()),
                               size_inside(family_.layout.vdso, from, into.size()));
  return copy_with(process_vm_readv, controller_->pid(), from, into.data(), size);
}

size_t Stub::write(Address to, Bytes from) {
  if (!controller_->is_usable()) return 0;
  const size_t size = size_inside(family_.layout.guest, to, from.size());
  return copy_with(process_vm_writev, controller_->pid(), to, from.data(), size);
}

Result<bool> Stub::compare_exchange(Address word, uint32_t expected, uint32_t desired) {
  CHECK(family_.layout.guest.contains(word) && word.value % sizeof expected == 0);
  const std::lock_guard lock(mutex_);
  const stub::Order order{ORDER_COMPARE_EXCHANGE, {word.value, expected, desired}};
  const bool exchanged = checked(controller_->run({&order, 1})).ok();
  if (!controller_->is_usable()) return Errno{EFAULT};
  return exchanged;
}

Result<void> Stub::residency(Address start, MutableBytes pages) {
  const std::lock_guard lock(mutex_);
  const Bytes output = controller_->report().output;
  while (!pages.empty()) {
    const size_t count = std::min(pages.size(), output.size());
    CHECK(family_.layout.guest.contains(Range{start, start + count * kPageSize}));
    const stub::Order order{SYS_mincore, {start.value, count * kPageSize, kOutput}};
    TRY(checked(controller_->run({&order, 1})));
    for (size_t index = 0; index < count; ++index) pages[index] = output[index] & std::byte{1};
    pages = pages.subspan(count);
    start = start + count * kPageSize;
  }
  return {};
}

Result<uint64_t> Stub::peak_resident_size() {
  const std::lock_guard lock(mutex_);
  const stub::Order order{SYS_getrusage, {RUSAGE_SELF, kOutput}};
  TRY(checked(controller_->run({&order, 1})));
  const auto kibibytes = load<uint32_t>(controller_->report().output, offsetof(rusage, ru_maxrss));
  return kibibytes.value_or(0) * kKiB;
}

}  // namespace cordon::platform::seccomp
