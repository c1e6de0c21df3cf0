#include "sentry/fs/events/dnotify.h"

#include <fcntl.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/signal_owner.h"

namespace cordon::sentry {
namespace {

class SignallingMark final : public Mark {
 public:
  SignallingMark(const File& directory, const SignalOwner& owner, Charge charge)
      : Mark(directory.path().dentry), owner_(owner), charge_(std::move(charge)) {}

  void observe(const Notification& notification) override {
    if ((translate(notification) & wanted) == 0) return;
    owner_.tell(fd);
    if ((wanted & DN_MULTISHOT) == 0) wanted = 0;
  }

  Fd fd;
  uint32_t wanted = 0;

 private:
  uint32_t translate(const Notification& notification) {
    const auto has = [&](uint32_t events) { return (notification.events & events) != 0; };
    // Only a rename within the directory counts as one.
    const bool is_rename = has(IN_MOVED_TO) && notification.cookie == last_departure_;
    if (has(IN_MOVED_FROM)) last_departure_ = notification.cookie;
    return (has(IN_ACCESS) ? DN_ACCESS : 0U) | (has(IN_MODIFY) ? DN_MODIFY : 0U) |
           (has(IN_ATTRIB) ? DN_ATTRIB : 0U) | (has(IN_CREATE | IN_MOVED_TO) ? DN_CREATE : 0U) |
           (has(IN_DELETE | IN_MOVED_FROM) ? DN_DELETE : 0U) | (is_rename ? DN_RENAME : 0U);
  }

  const SignalOwner& owner_;
  Charge charge_;
  std::optional<uint32_t> last_departure_;
};

}  // namespace

Result<void> notify_by_signal(Task& task, File& directory, Fd fd, uint32_t events) {
  if ((events & ~DN_MULTISHOT) == 0) {
    directory.directory_mark.reset();
    return {};
  }
  if (directory.inode().type() != FileType::kDirectory) return Errno{ENOTDIR};
  std::shared_ptr<void> host_watch = directory.inode().watch_host(task);
  SignalOwner& owner = *TRY(directory.signal_owner());
  if (owner.id(task.pids()) == Pid{})
    TRY(owner.set(task, SignalOwner::Kind::kProcess, task.process().pid()));
  if (!directory.directory_mark) {
    Charge charge = TRY(Charge::of(task.kernel().heap(), sizeof(SignallingMark)));
    directory.directory_mark =
        std::make_unique<SignallingMark>(directory, owner, std::move(charge));
  }
  auto& mark = static_cast<SignallingMark&>(*directory.directory_mark);
  mark.host_watch = std::move(host_watch);
  mark.fd = fd;
  mark.wanted |= events;
  return {};
}

}  // namespace cordon::sentry
