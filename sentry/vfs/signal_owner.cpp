#include "sentry/vfs/signal_owner.h"

#include <poll.h>

#include "sentry/kernel/task.h"
#include "sentry/security/landlock.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {
namespace {

SignalInfo describe_readiness(int32_t signal, Events events, Fd fd) {
  const auto info = [&](int32_t code, Events band) {
    return SignalInfo{.number = signal,
                      .code = code,
                      .pid = static_cast<int32_t>(band),
                      .value = static_cast<uint32_t>(fd.value)};
  };
  if ((events & kReadable) != 0) return info(POLL_IN, kReadable);
  if ((events & kWritable) != 0) return info(POLL_OUT, kWritable);
  return info(POLL_HUP, kHangup | kError);
}

}  // namespace

// As on Linux, event files and those of /proc cannot. A signalfd that could would signal itself
// without end.
bool SignalOwner::supports(const Task& task, File& file) {
  const FileType type = file.inode().type();
  return type != FileType::kAnonymous && type != FileType::kRegular &&
         file.wait_queue(task) != nullptr;
}

Result<void> SignalOwner::set(const Task& task, Kind kind, Pid id) {
  const auto thread = task.pids().find_task(id);
  const auto group = task.pids().find_group(id);
  if (id != Pid{} && thread == nullptr && group == nullptr) return Errno{ESRCH};

  kind_ = kind;
  thread_ = kind == Kind::kThread ? thread : nullptr;
  process_ = kind == Kind::kProcess ? task.pids().find_process(id) : nullptr;
  group_ = kind == Kind::kGroup ? group : nullptr;
  setter_ = task.resources.credentials;
  return {};
}

Pid SignalOwner::id(const PidNamespace& viewer) const {
  if (const auto thread = thread_.lock()) return thread->global_tid().in(viewer);
  if (const auto process = process_.lock()) return process->global_pid().in(viewer);
  const auto group = group_.lock();
  return group != nullptr && !group->members().empty() ? group->id().in(viewer) : Pid{};
}

void SignalOwner::start(const Task& task, Fd fd) {
  fd_ = fd;
  const Events interest = (file_.readable() ? kReadable : 0) | (file_.writable() ? kWritable : 0);
  watch_.emplace(*file_.wait_queue(task), interest, [this](Events events) { announce(events); });
}

template <class Target>
void SignalOwner::send(Target& target, const Credentials& receiver, const SignalInfo& info) const {
  const auto matches = [&](Uid uid) {
    return uid == receiver.uid.real || uid == receiver.uid.saved;
  };
  const Credentials::Ids& sender = setter_->uid;
  if (sender.effective != 0 && !matches(sender.effective) && !matches(sender.real)) return;
  if (!landlock::may_signal(*setter_, receiver)) return;
  // A plain SIGIO also stands in for a signal that does not fit in the queue.
  if (signal == 0 || !send_signal(target, info).ok()) {
    raise_signal(target, SIGIO);
  }
}

void SignalOwner::announce(Events events) const {
  // A file that is closing notifies the queue that it shares with its peer.
  if (file_.weak_from_this().expired()) return;
  if ((events & (kUnawaited | kHangup)) == kUnawaited) return;
  send(describe_readiness(signal, events, fd_));
}

void SignalOwner::tell(Fd fd) const {
  send({.number = signal,
        .code = POLL_MSG,
        .pid = kReadable | POLLMSG,
        .value = static_cast<uint32_t>(fd.value)});
}

void SignalOwner::send(const SignalInfo& info) const {
  if (const auto thread = thread_.lock()) send(*thread, thread->credentials(), info);
  if (const auto process = process_.lock(); process != nullptr && !process->is_zombie()) {
    send(*process, process->leader().credentials(), info);
  }
  if (const auto group = group_.lock()) {
    for (Process* member : group->members()) send(*member, member->leader().credentials(), info);
  }
}

}  // namespace cordon::sentry
