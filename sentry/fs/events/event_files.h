// The files that stand for a counter, a timer or a task's signals.
#pragma once

#include "sentry/kernel/clock.h"
#include "sentry/kernel/signals.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

// What they and epoll have in common. Of `flags`, only O_NONBLOCK counts.
class EventFile : public File {
 public:
  EventFile(Path path, uint32_t flags);

  // Linux lets these files seek, to no effect.
  Result<uint64_t> seek(Task& /*task*/, int64_t /*offset*/, int /*whence*/) override { return 0U; }
  WaitQueue* wait_queue(const Task& /*task*/) override { return &changes_; }

 protected:
  WaitQueue changes_;
};

class CounterFile final : public EventFile {
 public:
  CounterFile(Path path, uint32_t flags, uint64_t count, bool semaphore)
      : EventFile(std::move(path), flags), count_(count), semaphore_(semaphore) {}

  Result<size_t> read(Task& task, Sink& sink) override;
  Result<size_t> write(Task& task, Source& source) override;
  Events poll(const Task& task) override;

 private:
  uint64_t count_;
  bool semaphore_;
};

class TimerFile final : public EventFile {
 public:
  TimerFile(Path path, uint32_t flags, Clock clock);

  IntervalTimer& timer() { return timer_; }
  Result<size_t> read(Task& task, Sink& sink) override;
  Events poll(const Task& task) override;

 private:
  IntervalTimer timer_;
};

// Gives the signals of whichever task uses it.
class SignalFile final : public EventFile {
 public:
  using EventFile::EventFile;

  void set_mask(Task& task, SignalSet mask);
  Result<size_t> read(Task& task, Sink& sink) override;
  Events poll(const Task& task) override;
  WaitQueue* wait_queue(const Task& task) override;

 private:
  SignalSet mask_;
};

}  // namespace cordon::sentry
