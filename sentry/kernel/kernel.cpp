#include "sentry/kernel/kernel.h"

#include "sentry/control/notice.h"
#include "sentry/kernel/census.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {

Kernel::Kernel(platform::Platform& platform, platform::Host& host, Options options)
    : lock_(host),
      platform_(platform),
      host_(host),
      options_(std::move(options)),
      heap_(options_.heap_limit, Errno{ENOMEM},
            [this] { notify({control::Notice::Kind::kOutOfHeap}); }),
      disk_(options_.disk_limit, Errno{ENOSPC},
            [this] { notify({control::Notice::Kind::kOutOfDisk}); }),
      task_slots_(options_.task_limit, Errno{EAGAIN},
                  [this] { notify({control::Notice::Kind::kOutOfTasks}); }),
      event_loop_(std::make_unique<EventLoop>(*this)) {}

Kernel::~Kernel() {
  std::unique_lock held(lock_);
  Census& census = subsystem<Census>();
  for (const auto& init : census.inits) {
    for (const auto& process : init->pids().processes()) {
      process->observer = nullptr;
      process->begin_exit(WaitStatus::killed(SIGKILL));
    }
  }
  census.undertaker = host_.create_parker();
  while (census.host_threads != 0) {
    held.unlock();
    census.undertaker->park(Duration::forever());
    held.lock();
  }
  for (const auto& init : std::exchange(census.inits, {})) init->finish();
  do {
    release_doomed();
    if (!subsystems_.empty()) {
      // Its destructor may still look for the others.
      const auto last = std::move(subsystems_.back().second);
      subsystems_.pop_back();
    }
  } while (!subsystems_.empty() || !doomed_.empty());
}

void Kernel::resize(const Options& options) {
  options_.memory_size = options.memory_size;
  options_.is_memory_limited = options.is_memory_limited;
  options_.millicpus = options.millicpus;
  heap_.set_limit(options_.heap_limit = options.heap_limit);
  disk_.set_limit(options_.disk_limit = options.disk_limit);
  task_slots_.set_limit(options_.task_limit = options.task_limit);
}

void Kernel::log(std::string_view line) const {
  if (options_.log) options_.log(line);
}

void Kernel::notify(const control::Notice& notice) const {
  if (options_.notify) options_.notify(notice);
}

void Kernel::release_doomed() {
  while (!doomed_.empty()) {
    const std::shared_ptr<void> object = std::move(doomed_.back());
    doomed_.pop_back();
  }
}

}  // namespace cordon::sentry
