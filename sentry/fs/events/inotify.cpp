#include "sentry/fs/events/inotify.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <fmt/format.h>

#include "platform/base/arithmetic.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

constexpr uint32_t kKeptFlags = IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK;
constexpr uint64_t kWatchCost = 384;
constexpr uint64_t kEventCost = 64;

// An inotify_event without its name.
struct EventHead {
  int32_t number;
  uint32_t events;
  uint32_t cookie;
  uint32_t name_size;
};

}  // namespace

class Inotify::Watched final : public Mark {
 public:
  Watched(Inotify& owner, DentryRef dentry, int32_t its_number, Charge charge)
      : Mark(std::move(dentry)), number(its_number), owner_(owner), charge_(std::move(charge)) {}

  void observe(const Notification& notification) override {
    const auto& [events, name, cookie, is_unlinked] = notification;
    if (events == IN_Q_OVERFLOW) return owner_.post({-1, events});
    const bool is_wanted =
        (events & mask & IN_ALL_EVENTS) != 0 && !(is_unlinked && (mask & IN_EXCL_UNLINK) != 0);
    if (is_wanted) owner_.post({number, events, cookie, std::string(name)});
    // It is there to be removed.
    if ((events & IN_DELETE_SELF) != 0 || (is_wanted && (mask & IN_ONESHOT) != 0))
      ignore(owner_.remove(number));
  }

  const int32_t number;
  uint32_t mask = 0;

 private:
  Inotify& owner_;
  Charge charge_;
};

size_t Inotify::Event::size() const {
  return sizeof(EventHead) + (name.empty() ? 0 : align_up(name.size() + 1, sizeof(EventHead)));
}

Inotify::Inotify(Path path, uint32_t flags, Budget& heap)
    : EventFile(std::move(path), flags), heap_(heap), queue_charge_(heap) {
  set_flags(flags & O_NONBLOCK);
}

Inotify::~Inotify() = default;

Result<int32_t> Inotify::add(Task& task, const DentryRef& file, uint32_t mask) {
  // First, since it may give up the kernel lock.
  std::shared_ptr<void> host_watch = file->inode()->watch_host(task);
  const auto known = by_inode_.find(file->inode().get());
  if (known != by_inode_.end()) {
    if ((mask & IN_MASK_CREATE) != 0) return Errno{EEXIST};
    Watched& watched = *known->second;
    watched.mask = ((mask & IN_MASK_ADD) != 0 ? watched.mask : 0) | (mask & kKeptFlags);
    return watched.number;
  }

  auto charge = Charge::of(heap_, kWatchCost);
  if (!charge.ok()) return Errno{ENOSPC};
  do {
    last_number_ = last_number_ == INT32_MAX ? 1 : last_number_ + 1;
  } while (watches_.contains(last_number_));
  auto watched = std::make_unique<Watched>(*this, file, last_number_, charge.take());
  watched->mask = mask & kKeptFlags;
  watched->host_watch = std::move(host_watch);
  by_inode_[file->inode().get()] = watched.get();
  watches_[last_number_] = std::move(watched);
  return last_number_;
}

Result<void> Inotify::remove(int32_t number) {
  const auto watched = watches_.extract(number);
  if (!watched) return Errno{EINVAL};
  by_inode_.erase(&watched.mapped()->inode());
  post({number, IN_IGNORED});
  return {};
}

void Inotify::post(Event event) {
  if (!queue_.empty() && queue_.back() == event) return;
  const uint64_t cost = queue_charge_.amount() + kEventCost + event.size();
  if (event.events == IN_Q_OVERFLOW || queue_.size() >= kMaxQueuedEvents ||
      !queue_charge_.resize(cost).ok()) {
    if (std::exchange(has_overflowed_, true)) return;
    event = {-1, IN_Q_OVERFLOW};
    queue_charge_.overdraw(queue_charge_.amount() + kEventCost + event.size());
  }
  queue_.push_back(std::move(event));
  changes_.notify(kReadable);
}

Result<size_t> Inotify::read(Task& /*task*/, Sink& sink) {
  constexpr size_t kMaxAtOnce = 64 * kKiB;
  if (queue_.empty()) return Errno{EAGAIN};
  std::string records;
  while (!queue_.empty() &&
         records.size() + queue_.front().size() <= std::min(sink.remaining(), kMaxAtOnce)) {
    const Event& event = queue_.front();
    const size_t end = records.size() + event.size();
    const auto name_size = static_cast<uint32_t>(event.size() - sizeof(EventHead));
    records += as_text(bytes_of(EventHead{event.number, event.events, event.cookie, name_size}));
    records += event.name;
    records.resize(end);
    if (event.events == IN_Q_OVERFLOW) has_overflowed_ = false;
    queue_charge_.overdraw(queue_charge_.amount() - kEventCost - event.size());
    queue_.pop_front();
  }
  if (records.empty()) return Errno{EINVAL};
  if (TRY(sink.put(text_bytes(records))) < records.size()) return Errno{EFAULT};
  return records.size();
}

Events Inotify::poll(const Task& /*task*/) { return queue_.empty() ? 0 : kReadable; }

Result<uint64_t> Inotify::ioctl(Task& task, uint32_t request, Address argument) {
  if (request != FIONREAD) return Errno{ENOTTY};
  const uint64_t size = queue_charge_.amount() - kEventCost * queue_.size();
  TRY(task.copy_out(argument, bytes_of(static_cast<uint32_t>(size))));
  return 0U;
}

// Asking about a file may give up the kernel lock, so each step finds its place anew.
Result<std::string> Inotify::details(Task& task) {
  std::string text;
  for (auto next = watches_.begin(); next != watches_.end();) {
    const int32_t number = next->first;
    const uint32_t mask = next->second->mask;
    const Attributes file = next->second->inode().shared_from_this()->attributes(task).value_or({});
    text += fmt::format("inotify wd:{:x} ino:{:x} sdev:{:x} mask:{:x} ignored_mask:0\n", number,
                        file.number, file.device, mask);
    next = watches_.upper_bound(number);
  }
  return text;
}

}  // namespace cordon::sentry
