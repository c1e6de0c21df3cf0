#pragma once

#include "platform/base/channel.h"
#include "sentry/control/errand_protocol.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

// One errand, on a task of run_as_init's. errand_protocol.h says what each action does.
class Errand {
 public:
  // `sockets` are the request's.
  explicit Errand(std::vector<UniqueFd> sockets);

  void run(Task& task, const control::errand::Identity& identity,
           const control::errand::Action& action);
  // In place of `run`. It does not wait.
  void refuse(control::errand::Done reason) const;

 private:
  using Entry = control::errand::Entry;
  class Watcher;

  Result<void> reply(Task& task, const control::errand::Reply& reply) const;

  // file_errands.cpp
  static Result<Entry> describe(Task& task, const std::string& path);
  // Visits what is in a directory, down to `depth`. A directory comes before what is in it.
  static Result<void> walk(Task& task, const std::string& path, uint32_t depth,
                           FunctionRef<Result<void>(const Entry&)> visit);
  Result<void> receive_into(Task& task, File& file);
  Result<void> carry_out(Task& task, const control::errand::Describe& action);
  Result<void> carry_out(Task& task, const control::errand::List& action);
  Result<void> carry_out(Task& task, const control::errand::MakeDirectory& action);
  Result<void> carry_out(Task& task, const control::errand::Move& action);
  static Result<void> carry_out(Task& task, const control::errand::Remove& action);
  Result<void> carry_out(Task& task, const control::errand::Read& action);
  Result<void> carry_out(Task& task, const control::errand::Write& action);
  // watch_errand.cpp
  Result<void> carry_out(Task& task, const control::errand::Watch& action);
  // call_errand.cpp
  Result<void> carry_out(Task& task, const control::errand::Call& action);
  // errand.cpp
  Result<void> carry_out(Task& task, const control::errand::Measure& action);

  Channel channel_;
  UniqueFd stream_;  // For a Call.
};

}  // namespace cordon::sentry
