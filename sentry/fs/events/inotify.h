#pragma once

#include <deque>
#include <map>

#include "sentry/fs/events/event_files.h"
#include "sentry/vfs/notify.h"

namespace cordon::sentry {

class Inotify final : public EventFile {
 public:
  // As /proc/sys/fs/inotify gives them. Instances and watches are limited only by their memory.
  static constexpr size_t kMaxQueuedEvents = 16384;
  static constexpr size_t kNominalInstances = 1024;
  static constexpr size_t kNominalWatches = 524288;

  Inotify(Path path, uint32_t flags, Budget& heap);
  ~Inotify() override;

  // `mask` is inotify_add_watch's.
  Result<int32_t> add(Task& task, const DentryRef& file, uint32_t mask);
  Result<void> remove(int32_t number);

  Result<size_t> read(Task& task, Sink& sink) override;
  Events poll(const Task& task) override;
  Result<uint64_t> ioctl(Task& task, uint32_t request, Address argument) override;
  Result<std::string> details(Task& task) override;

 private:
  class Watched;
  struct Event {
    int32_t number;
    uint32_t events;
    uint32_t cookie = 0;
    std::string name;

    [[nodiscard]] size_t size() const;
    bool operator==(const Event&) const = default;
  };

  void post(Event event);

  Budget& heap_;
  std::map<int32_t, std::unique_ptr<Watched>> watches_;
  std::map<const Inode*, Watched*> by_inode_;
  int32_t last_number_ = 0;
  std::deque<Event> queue_;
  bool has_overflowed_ = false;  // Until the event that says so has been read.
  Charge queue_charge_;
};

}  // namespace cordon::sentry
