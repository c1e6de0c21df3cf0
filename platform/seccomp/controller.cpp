#include "platform/seccomp/controller.h"

#include <signal.h>
#include <unistd.h>

#include <algorithm>

#include "platform/seccomp/host_calls.h"
#include "platform/stub/handoff.h"

namespace cordon::platform::seccomp {
namespace {

constexpr stub::Order kEnd{ORDER_END};

stub::Order clone_order(int64_t kind, uint64_t flags, uint64_t for_child) {
  constexpr uint64_t kPidfd = stub::kBase + STUB_REPORT + offsetof(stub::Report, pidfd);
  return {kind, {flags, 0, kPidfd, 0, 0, for_child}};
}

// The host's id of this thread, read from glibc's copy, which a thread's CPU clock id encodes.
pid_t this_thread_id() {
  clockid_t clock = 0;
  pthread_getcpuclockid(pthread_self(), &clock);
  return ~(clock >> 3);
}

std::optional<siginfo_t> receive_answer(const timespec& patience) {
  sigset_t answers;
  sigemptyset(&answers);
  sigaddset(&answers, SIGNAL_DONE);
  sigaddset(&answers, SIGNAL_FAILED);

  siginfo_t info{};
  // Not glibc's wrapper, which reports SI_TKILL as SI_USER.
  if (syscall(SYS_rt_sigtimedwait, &answers, &info, &patience, sizeof(uint64_t)) < 0) return {};
  return info.si_code == SI_TKILL ? std::optional(info) : std::nullopt;
}

// Nothing if no answer comes for a while. Most orders take less time than it does to wake a
// sleeper.
std::optional<siginfo_t> wait_for_answer(bool may_yield) {
  std::optional<siginfo_t> answer;
  bool is_first = true;
  const auto has_come = [&] {
    return !std::exchange(is_first, false) && (answer = receive_answer({})).has_value();
  };
  uint64_t now = stub::Moment::now().ticks;
  if (may_yield && stub::yield_until(has_come, now)) return answer;
  return receive_answer({.tv_nsec = 100'000'000});
}

}  // namespace

Result<std::unique_ptr<Controller>> Controller::create(Family& family) {
  auto slots = std::make_shared<SlotLease>(*family.pool);
  const Slot pages = TRY(slots->add());
  return std::make_unique<Controller>(family, std::move(slots), pages);
}

Controller::Controller(Family& family, std::shared_ptr<SlotLease> slots, Slot pages)
    : family_(family), slots_(std::move(slots)), pages_(pages) {}

const stub::Report& Controller::report() const {
  return pages_.as<stub::Report>(sizeof(stub::OrderPage));
}

void Controller::kill() {
  if (!killed_.exchange(true) && process_) process_->signal(SIGKILL);
}

Result<void> Controller::run(std::span<const stub::Order> orders) {
  if (!is_usable()) return Errno{ESRCH};
  post(orders, kEnd);
  wake();
  TRY(await_answer(false, 0));
  return {};
}

Result<std::shared_ptr<HostProcess>> Controller::start_thread(std::span<const stub::Order> orders,
                                                              Slot mailbox, uint64_t address) {
  if (!is_usable()) return Errno{ESRCH};
  const uint64_t stillborn = family_.reaper.stillborn();
  post(orders, clone_order(ORDER_THREAD, kThreadFlags, address));
  wake();
  return await_child(*this, &mailbox.as<stub::Mailbox>(), stillborn);
}

Result<std::shared_ptr<HostProcess>> Controller::fork(Controller& child,
                                                      std::span<const stub::Order> orders,
                                                      Slot mailbox, uint64_t address) {
  if (!is_usable()) return Errno{ESRCH};
  const uint64_t stillborn = family_.reaper.stillborn();
  child.post(orders, clone_order(ORDER_THREAD, kThreadFlags, address));
  post({}, clone_order(ORDER_FORK, kForkFlags, child.pages_.offset));
  wake();
  child.process_ = TRY(await_child(child, nullptr, stillborn));
  return child.await_child(child, &mailbox.as<stub::Mailbox>(), stillborn);
}

Result<void> Controller::start_template(const std::function<void()>& become_template,
                                        std::span<const stub::Order> orders) {
  post(orders, kEnd);
  TRY(family_.reaper.start(become_template,
                           pages_.as<stub::Report>(sizeof(stub::OrderPage)).pidfd));
  process_ = TRY(await_child(*this, nullptr, 0));
  TRY(await_answer(false, 0));
  return {};
}

void Controller::post(std::span<const stub::Order> orders, const stub::Order& last) {
  CHECK(orders.size() <= kMaxOrders);
  auto& page = pages_.as<stub::OrderPage>();
  *std::copy(orders.begin(), orders.end(), page.list.begin()) = last;
  page.waiter = this_thread_id();
  page.may_linger = family_.yielding.allows() ? 1 : 0;
  stub::write_once(page.sequence, page.sequence + 1);
}

// Guest threads can wait on this futex too, and must not be able to steal the wake.
void Controller::wake() const {
  stub::futex(pages_.as<stub::OrderPage>().sequence, FUTEX_WAKE, INT32_MAX);
}

// Returns who said that all went well: the control thread, or else its new child.
Result<pid_t> Controller::await_answer(bool from_child, uint64_t stillborn) {
  int silences = 0;
  for (;;) {
    const auto answer = wait_for_answer(!from_child && family_.yielding.allows());
    if (!answer) {
      // A child that the host kills before it speaks leaves only a count. The death may have been
      // another's, so give a slow fork plenty of time.
      const bool lost_child =
          from_child && family_.reaper.stillborn() != stillborn && ++silences > 50;
      if (!lost_child && !(process_ && process_->is_dead())) continue;
      kill();
      return Errno{ESRCH};
    }
    // Anything else is left over from a stub that this thread gave up on.
    const bool from_control = process_ && answer->si_pid == process_->pid();
    if (from_control && answer->si_signo == SIGNAL_FAILED) {
      const int32_t claim = stub::read_once(report().error);
      return Errno{claim > 0 && claim <= EHWPOISON ? claim : ENOMEM};
    }
    if (answer->si_signo == SIGNAL_DONE && from_control != from_child) return answer->si_pid;
  }
}

Result<std::shared_ptr<HostProcess>> Controller::await_child(const Controller& owner,
                                                             stub::Mailbox* mailbox,
                                                             uint64_t stillborn) {
  const pid_t pid = TRY(await_answer(true, stillborn));
  auto process = std::make_shared<HostProcess>(pid, owner.slots_, mailbox);
  TRY(family_.reaper.adopt(process, stub::read_once(report().pidfd), trusted_));
  return process;
}

}  // namespace cordon::platform::seccomp
