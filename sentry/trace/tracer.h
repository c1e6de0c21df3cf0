#pragma once

#include <functional>

#include "sentry/kernel/event_loop.h"
#include "sentry/trace/call.h"

namespace cordon::sentry {

class Task;
struct SignalInfo;
struct WaitStatus;

// For --strace: makes a record of each call, signal and exit. Use it under the kernel lock.
//
// A call is written when it ends. It is also written as unfinished, once, if anything else is
// written while it lasts or if it lasts long. So records are in the order of events, and a call
// that never ends is seen.
class Tracer {
 public:
  struct Options {
    std::vector<int32_t> only;  // Calls, by number. If there are none, all.
    std::vector<int32_t> skipped;
    Duration patience = Duration::milliseconds(100);
    std::function<void(const trace::Record&)> write;
  };

  // `catalog` must outlive it.
  Tracer(Kernel& kernel, const describe::Catalog& catalog, Options options);

  // Gives what `run` does.
  Result<uint64_t> trace(const Task& task, int32_t number, const SyscallArguments& arguments,
                         FunctionRef<Result<uint64_t>()> run);
  void note_signal(const Task& task, const SignalInfo& info);
  void note_exit(const Task& task, WaitStatus status);

 private:
  [[nodiscard]] bool wants(int32_t number) const;
  void stamp(trace::Record& record, const Task& task) const;
  void note(const Task& task, trace::Record::Event event, std::string_view type, Bytes details);
  void write_unfinished();
  void check_patience();

  Kernel& kernel_;
  const describe::Catalog& catalog_;
  Options options_;
  // The latest call, while it lasts and has not been written. It is on its task's stack.
  trace::Record* unwritten_ = nullptr;
  Duration unwritten_since_;
  Alarm alarm_;
  bool is_alarm_set_ = false;
};

}  // namespace cordon::sentry
