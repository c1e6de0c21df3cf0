#include "sentry/fs/events/epoll.h"

#include <sys/epoll.h>

#include "platform/base/defer.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

// The most links in a chain of epolls. It also bounds the recursion of `poll` and of notifications.
constexpr size_t kMaxNesting = 4;
// An interest and its nodes in the containers.
constexpr uint64_t kInterestCost = 512;

constexpr Events kAlwaysReported = kError | kHangup;
constexpr uint32_t kModes = EPOLLWAKEUP | EPOLLONESHOT | EPOLLET | EPOLLEXCLUSIVE;

}  // namespace

struct Epoll::Interest {
  Interest(Epoll& owner, Key name, const FileRef& watched, Charge cost)
      : epoll(owner), key(std::move(name)), file(watched), charge(std::move(cost)) {}

  [[nodiscard]] bool has(uint32_t mode) const { return (event.events & mode) != 0; }
  [[nodiscard]] Events wanted() const { return event.events & ~kModes; }

  [[nodiscard]] Events poll(const Task& task) const {
    const FileRef open = file.lock();
    return open ? open->poll(task) & wanted() : 0;
  }

  void arm(const Task& task, File& watched, EpollEvent setting) {
    watched.note_interest(setting.events);
    event = setting;
    event.events |= kAlwaysReported;
    if (poll(task) != 0) epoll.enqueue(*this);
  }

  // Returns whether that woke a task.
  bool report(Events events) { return (events & wanted()) != 0 && epoll.enqueue(*this); }

  Epoll& epoll;
  Key key;
  std::weak_ptr<File> file;
  Charge charge;
  EpollEvent event;
  std::optional<std::list<Interest*>::iterator> turn;  // In `ready_`.
  // Events come through one of these two.
  std::optional<Watch> changes;
  std::shared_ptr<ExclusiveGroup> group;
  std::list<Interest*>::iterator membership;  // In that group.
  std::optional<Watch> destruction;
};

// The EPOLLEXCLUSIVE interests in one file. An event goes to each in turn, until one wakes a task.
class Epoll::ExclusiveGroup {
 public:
  // Files that share a queue have a group each.
  using Registry = std::map<const File*, std::weak_ptr<ExclusiveGroup>>;

  static std::shared_ptr<ExclusiveGroup> of(Kernel& kernel, const File& file, WaitQueue& queue) {
    // The groups share it, since an epoll that is in flight may outlast the subsystem.
    auto& registry = kernel.subsystem<std::shared_ptr<Registry>>();
    if (!registry) registry = std::make_shared<Registry>();
    const auto [entry, is_new] = registry->try_emplace(&file);
    if (!is_new) return entry->second.lock();
    auto group = std::make_shared<ExclusiveGroup>(registry, entry, queue);
    entry->second = group;
    return group;
  }

  ExclusiveGroup(std::shared_ptr<Registry> registry, Registry::iterator entry, WaitQueue& queue)
      : registry_(std::move(registry)),
        entry_(entry),
        watch_(queue, kAnyEvent, [this](Events events) { report(events); }) {}
  ~ExclusiveGroup() { registry_->erase(entry_); }

  std::list<Interest*> members;

 private:
  void report(Events events) {
    const bool concerns_all = (events & kAlwaysReported) != 0;
    for (Interest* member : members) {
      if (member->report(events) && !concerns_all) break;
    }
  }

  std::shared_ptr<Registry> registry_;
  Registry::iterator entry_;
  Watch watch_;
};

Epoll::Epoll(Kernel& kernel, Path path) : EventFile(std::move(path), 0), kernel_(kernel) {}

Epoll::~Epoll() {
  for (Epoll* inner : inner_) inner->outer_.erase(this);
  for (Epoll* outer : outer_) outer->inner_.erase(this);
  while (!interests_.empty()) forget(*interests_.begin()->second);
}

Result<void> Epoll::add(const Task& task, Fd fd, const FileRef& file, EpollEvent event) {
  auto* inner = dynamic_cast<Epoll*>(file.get());
  if (inner != nullptr && !may_contain(*inner)) return Errno{ELOOP};
  const Key key{file.get(), fd};
  if (interests_.contains(key)) return Errno{EEXIST};

  auto charge = TRY(Charge::of(kernel_.heap(), kInterestCost));
  Interest& interest =
      *(interests_[key] = std::make_shared<Interest>(*this, key, file, std::move(charge)));
  WaitQueue& queue = *file->wait_queue(task);
  // A signalfd has a queue in each process, which may end before the file does. Its interests all
  // hear of an event, as EPOLLEXCLUSIVE allows.
  const bool has_one_queue = &queue != &task.process().signal_arrivals();
  if ((event.events & EPOLLEXCLUSIVE) != 0 && has_one_queue) {
    interest.group = ExclusiveGroup::of(kernel_, *file, queue);
    interest.membership = interest.group->members.insert(interest.group->members.end(), &interest);
  } else {
    interest.changes.emplace(queue, kAnyEvent, [&interest](Events e) { interest.report(e); });
  }
  interest.destruction.emplace(file->destruction(), kAnyEvent, [this, &interest](Events) {
    // A watch may not destroy itself.
    kernel_.release_later(interests_.at(interest.key));
    forget(interest);
  });
  if (inner != nullptr) {
    inner_.insert(inner);
    inner->outer_.insert(this);
  }
  interest.arm(task, *file, event);
  return {};
}

Result<void> Epoll::modify(const Task& task, Fd fd, const FileRef& file, EpollEvent event) {
  const auto found = interests_.find({file.get(), fd});
  if (found == interests_.end()) return Errno{ENOENT};
  if (found->second->has(EPOLLEXCLUSIVE)) return Errno{EINVAL};
  found->second->arm(task, *file, event);
  return {};
}

Result<void> Epoll::remove(Fd fd, const FileRef& file) {
  const auto found = interests_.find({file.get(), fd});
  if (found == interests_.end()) return Errno{ENOENT};
  forget(*found->second);
  if (auto* inner = dynamic_cast<Epoll*>(file.get())) {
    inner_.erase(inner_.find(inner));
    inner->outer_.erase(inner->outer_.find(this));
  }
  return {};
}

// One event wakes one task, which hands on to another if it leaves any behind.
Result<size_t> Epoll::wait(Task& task, Sink& sink, Deadline deadline) {
  const Defer hand_on([&] {
    std::erase(sleepers_, &task);
    if (!ready_.empty()) wake_one();
  });
  Result<size_t> count = size_t{0};
  const auto harvested = [&] {
    count = harvest(task, sink);
    if (!count.ok() || *count != 0) return true;
    std::erase(sleepers_, &task);
    sleepers_.push_back(&task);
    return false;
  };
  const auto waited = wait_until(task, harvested, deadline);
  if (!waited.failed_with(ETIMEDOUT)) TRY(waited);
  return count;
}

Result<size_t> Epoll::harvest(const Task& task, Sink& sink) {
  announced_ = false;
  std::vector<EpollEvent> events;
  const size_t room = sink.remaining() / sizeof(EpollEvent);
  for (auto next = ready_.begin(); next != ready_.end() && events.size() < room;) {
    Interest& interest = **next++;
    if (const Events holding = interest.poll(task); holding != 0) {
      events.push_back({holding, interest.event.data});
    } else {
      dequeue(interest);
    }
  }
  if (events.empty()) return size_t{0};

  const size_t delivered = TRY(sink.put(std::as_bytes(std::span(events)))) / sizeof(EpollEvent);
  if (delivered == 0) return Errno{EFAULT};
  for (size_t index = 0; index < delivered; ++index) {
    Interest& interest = *ready_.front();
    if (interest.has(EPOLLONESHOT)) interest.event.events &= kModes;
    if (interest.has(EPOLLONESHOT | EPOLLET)) {
      dequeue(interest);
    } else {
      ready_.splice(ready_.end(), ready_, ready_.begin());
    }
  }
  return delivered;
}

Events Epoll::poll(const Task& task) {
  announced_ = false;
  while (!ready_.empty()) {
    if (ready_.front()->poll(task) != 0) return kReadable;
    dequeue(*ready_.front());
  }
  return 0;
}

// Whether watching `inner` would make neither a loop nor too long a chain.
bool Epoll::may_contain(Epoll& inner) {
  const Reach below = inner.reach(&Epoll::inner_);
  return !below.epolls.contains(this) &&
         below.links + 1 + reach(&Epoll::outer_).links <= kMaxNesting;
}

Epoll::Reach Epoll::reach(Links Epoll::*direction) {
  Reach reach;
  for (std::set<Epoll*> level{this};; ++reach.links) {
    std::set<Epoll*> next;
    for (Epoll* epoll : level) next.insert((epoll->*direction).begin(), (epoll->*direction).end());
    reach.epolls.merge(level);
    if (next.empty()) return reach;
    level = std::move(next);
  }
}

bool Epoll::enqueue(Interest& interest) {
  if (!interest.turn) interest.turn = ready_.insert(ready_.end(), &interest);
  if (!std::exchange(announced_, true)) changes_.notify(kReadable);
  return wake_one();
}

void Epoll::dequeue(Interest& interest) {
  if (interest.turn) ready_.erase(*interest.turn);
  interest.turn.reset();
}

void Epoll::forget(Interest& interest) {
  dequeue(interest);
  interest.changes.reset();
  if (interest.group) interest.group->members.erase(interest.membership);
  interest.group.reset();
  interests_.erase(interests_.find(interest.key));
}

// The last to have gone to sleep has the warmest cache.
bool Epoll::wake_one() {
  if (sleepers_.empty()) return false;
  sleepers_.back()->wake();
  sleepers_.pop_back();
  return true;
}

}  // namespace cordon::sentry
