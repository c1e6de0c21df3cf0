#pragma once

#include <list>
#include <map>
#include <set>

#include "sentry/abi/poll.h"
#include "sentry/fs/events/event_files.h"

namespace cordon::sentry {

// An epoll instance. A file that reports an event is put on a list, and only that list is polled,
// so the cost of a wait follows the files that are ready and not those that are watched.
//
// An interest is named by a file together with the descriptor that it was added under. It does not
// keep the file open, and ends when the file does.
class Epoll final : public EventFile {
 public:
  Epoll(Kernel& kernel, Path path);
  ~Epoll() override;

  // `file` has a wait queue, and is not this epoll.
  Result<void> add(const Task& task, Fd fd, const FileRef& file, EpollEvent event);
  Result<void> modify(const Task& task, Fd fd, const FileRef& file, EpollEvent event);
  Result<void> remove(Fd fd, const FileRef& file);

  // Puts as many events as fit in `sink`, and gives their number: 0 at `deadline`. An event that
  // could not be copied stays pending.
  Result<size_t> wait(Task& task, Sink& sink, Deadline deadline);
  Result<size_t> harvest(const Task& task, Sink& sink);

  Events poll(const Task& task) override;

 private:
  struct Interest;
  class ExclusiveGroup;
  using Key = std::pair<const File*, Fd>;
  using Links = std::multiset<Epoll*>;

  // The epolls that links lead to in one direction, and the length of the longest chain.
  struct Reach {
    std::set<Epoll*> epolls;
    size_t links = 0;
  };

  bool may_contain(Epoll& inner);
  Reach reach(Links Epoll::*direction);

  // Returns whether that woke a task.
  bool enqueue(Interest& interest);
  void dequeue(Interest& interest);
  void forget(Interest& interest);
  bool wake_one();

  Kernel& kernel_;
  std::map<Key, std::shared_ptr<Interest>> interests_;
  std::list<Interest*> ready_;   // Those that may have events, in the order of their turns.
  std::vector<Task*> sleepers_;  // In `wait`, and not yet woken.
  Links inner_;                  // The epolls that this one watches,
  Links outer_;                  // and those that watch it.
  // Whether `changes_` has been notified since anyone last looked. Telling them again would add
  // nothing, and would let one event travel each of the countless paths through nested epolls.
  bool announced_ = false;
};

}  // namespace cordon::sentry
