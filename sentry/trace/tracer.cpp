#include "sentry/trace/tracer.h"

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry {

using trace::Record;

Tracer::Tracer(Kernel& kernel, const describe::Catalog& catalog, Options options)
    : kernel_(kernel), catalog_(catalog), options_(std::move(options)), alarm_(kernel, [this] {
        is_alarm_set_ = false;
        check_patience();
      }) {}

bool Tracer::wants(int32_t number) const {
  return (options_.only.empty() || std::ranges::count(options_.only, number) != 0) &&
         std::ranges::count(options_.skipped, number) == 0;
}

void Tracer::stamp(Record& record, const Task& task) const {
  record.time = kernel_.realtime();
  record.pid = task.process().global_pid().outermost().value;
  record.tid = task.global_tid().outermost().value;
}

Result<uint64_t> Tracer::trace(const Task& task, int32_t number, const SyscallArguments& arguments,
                               FunctionRef<Result<uint64_t>()> run) {
  if (!wants(number)) return run();
  const auto read = [&task](uint64_t address, MutableBytes into) {
    return task.bytes().read({address}, into);
  };
  trace::TracedCall call(catalog_, number, arguments, read);
  stamp(call.record, task);
  write_unfinished();
  const Duration start = unwritten_since_ = kernel_.monotonic();
  unwritten_ = &call.record;
  check_patience();

  const Result<uint64_t> result = run();

  if (unwritten_ == &call.record) unwritten_ = nullptr;
  write_unfinished();
  call.record.event = Record::Event::kCall;
  call.record.elapsed = kernel_.monotonic() - start;
  if (!task.is_killed()) call.finish(result, read);
  options_.write(call.record);
  return result;
}

void Tracer::note_signal(const Task& task, const SignalInfo& info) {
  note(task, Record::Event::kSignal, "delivered_signal", bytes_of(info));
}

void Tracer::note_exit(const Task& task, WaitStatus status) {
  note(task, Record::Event::kExit, "wait_status", bytes_of(status.encoded()));
}

void Tracer::note(const Task& task, Record::Event event, std::string_view type, Bytes details) {
  const auto read_nothing = [](uint64_t /*address*/, MutableBytes /*into*/) { return size_t{0}; };
  Record record{.event = event};
  stamp(record, task);
  record.details = trace::Decoder(catalog_, read_nothing, std::nullopt)
                       .decode(*catalog_.find_type(type), details);
  write_unfinished();
  options_.write(record);
}

void Tracer::write_unfinished() {
  if (unwritten_ == nullptr) return;
  unwritten_->event = Record::Event::kUnfinished;
  options_.write(*std::exchange(unwritten_, nullptr));
}

// Moving the alarm for each call would cost host calls, so one that is set is left to ring.
void Tracer::check_patience() {
  if (unwritten_ == nullptr || is_alarm_set_ || options_.patience == Duration::forever()) return;
  const Duration deadline = unwritten_since_ + options_.patience;
  if (kernel_.monotonic() >= deadline) return write_unfinished();
  alarm_.set(deadline);
  is_alarm_set_ = true;
}

}  // namespace cordon::sentry
