#pragma once

#include "sentry/fs/events/event_files.h"

namespace cordon::sentry {

// A pidfd. It becomes readable when its process ends.
class PidFile final : public EventFile {
 public:
  static Result<FileRef> create(const Task& task, std::shared_ptr<Process> process, uint32_t flags);
  PidFile(Path path, uint32_t flags, std::shared_ptr<Process> process, Charge charge)
      : EventFile(std::move(path), flags),
        process_(std::move(process)),
        charge_(std::move(charge)) {}

  // The process of a pidfd. EBADF for another file, and ESRCH if it has been reaped.
  static Result<std::shared_ptr<Process>> process_of(const File& file);

  Events poll(const Task& task) override;
  WaitQueue* wait_queue(const Task& task) override;
  Result<std::string> details(Task& task) override;

 private:
  std::shared_ptr<Process> process_;
  Charge charge_;
};

}  // namespace cordon::sentry
