// Linux's older asynchronous I/O. Each request is done before io_submit returns, as it is on Linux
// for a file without O_DIRECT.
#include <sys/mman.h>

#include <linux/aio_abi.h>

#include "sentry/abi/file.h"
#include "sentry/abi/poll.h"
#include "sentry/fs/events/event_files.h"
#include "sentry/mm/io_context.h"
#include "sentry/mm/memory.h"
#include "sentry/syscalls/file_io.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

Result<std::shared_ptr<IoContext>> find_context(const Task& task, Address name) {
  const auto found = task.memory().io_contexts.find(name);
  if (found == task.memory().io_contexts.end()) return Errno{EINVAL};
  return found->second;
}

// Libraries look for a ring of events at the context's address, and make the call if they find
// zeros.
Result<void> sys_io_setup(Task& task, uint32_t capacity, InOut<Address> name) {
  if (!TRY(name.in().read(task)).is_null() || capacity == 0 ||
      capacity > INT32_MAX / sizeof(IoEvent))
    return Errno{EINVAL};
  if (capacity > kMaxIoEvents) return Errno{EAGAIN};
  // Linux too makes room for more than it is asked to.
  const size_t room = std::max<size_t>(2 * size_t{capacity}, 127);
  Charge charge = TRY(Charge::of(task.kernel().heap(), kKiB + room * sizeof(IoEvent)));
  const Address page =
      TRY(task.memory().map(task, {.size = kPageSize, .mapping = {.protection = PROT_READ}}));
  task.memory().io_contexts[page] = std::make_shared<IoContext>(room, std::move(charge));
  return name.out().write(task, page);
}

Result<void> sys_io_destroy(Task& task, Address name) {
  const auto context = TRY(find_context(task, name));
  context->is_destroyed = true;
  context->changes.notify();
  task.memory().io_contexts.erase(name);
  return task.memory().unmap(task, {name, name + kPageSize});
}

// A failure to start is the outer error, and that of the transfer the inner one.
Result<Result<size_t>> perform(Task& task, const IoRequest& request) {
  const FileRef file = TRY(task.fds().get(request.fd));
  if (request.operation == IOCB_CMD_FSYNC || request.operation == IOCB_CMD_FDSYNC) {
    const Result<void> synced = file->sync(task);
    if (synced.failed_with(EINVAL)) return synced.error();
    return synced.ok() ? Result<size_t>(size_t{0}) : Result<size_t>(synced.error());
  }
  const bool reads = request.operation == IOCB_CMD_PREAD || request.operation == IOCB_CMD_PREADV;
  const bool is_vector =
      request.operation == IOCB_CMD_PREADV || request.operation == IOCB_CMD_PWRITEV;
  if (!reads && !is_vector && request.operation != IOCB_CMD_PWRITE) return Errno{EINVAL};
  if (!(reads ? file->readable() : file->writable())) return Errno{EBADF};
  if (request.offset < 0 || request.size > INT64_MAX ||
      file->inode().type() == FileType::kDirectory)
    return Errno{EINVAL};
  const TransferFlags flags{request.transfer_flags};
  TRY(check_flags(*file, flags));
  const Offset offset = lacks_offsets(task, *file) ? Offset() : Offset(request.offset);
  const Iovec buffer{request.buffer, request.size};
  if (reads) {
    Sink sink = TRY(is_vector ? Sink::guest(task, request.buffer, request.size)
                              : Sink::guest(task, buffer));
    return read_from(task, *file, sink, offset, flags);
  }
  Source source = TRY(is_vector ? Source::guest(task, request.buffer, request.size)
                                : Source::guest(task, buffer));
  return write_to(task, *file, source, offset, flags);
}

Result<void> submit(Task& task, IoContext& context, Address address) {
  const IoRequest request = TRY(In<IoRequest>{address}.read(task));
  if (request.reserved != 0) return Errno{EINVAL};
  if (context.events.size() + context.in_progress >= context.capacity) return Errno{EAGAIN};
  std::shared_ptr<CounterFile> counter;
  if ((request.flags & IOCB_FLAG_RESFD) != 0) {
    counter = std::dynamic_pointer_cast<CounterFile>(TRY(task.fds().get(request.counter)));
    if (!counter) return Errno{EINVAL};
  }

  ++context.in_progress;
  auto started = perform(task, request);
  --context.in_progress;
  const Result<size_t> result = TRY(started);
  const Errno error = result.failed_with(kInterrupted.code) ? Errno{EINTR}
                      : result.ok()                         ? Errno{}
                                                            : result.error();
  context.events.push_back(
      {request.data, address, result.ok() ? static_cast<int64_t>(*result) : -error.code});
  context.changes.notify();
  const uint64_t one = 1;
  Source increment(bytes_of(one));
  // A counter that is full has been signalled enough.
  if (counter) ignore(counter->write(task, increment));
  return {};
}

Result<int64_t> sys_io_submit(Task& task, Address name, int64_t count, In<Address> requests) {
  if (count < 0) return Errno{EINVAL};
  const auto context = TRY(find_context(task, name));
  int64_t done = 0;
  for (; done < std::min(count, static_cast<int64_t>(context->capacity)); ++done) {
    // Files in memory never give up the kernel lock themselves.
    if (done != 0) unlocked(task, [] {});
    if (task.is_killed()) break;
    const Result<Address> request = requests[static_cast<size_t>(done)].read(task);
    const Result<void> submitted =
        request.ok() ? submit(task, *context, *request) : request.error();
    if (!submitted.ok() && done == 0) return submitted.error();
    if (!submitted.ok()) break;
  }
  return done;
}

Result<size_t> sys_io_getevents(Task& task, Address name, int64_t fewest, int64_t most,
                                Out<IoEvent> out, In<Timespec> timeout) {
  const Deadline deadline = deadline_after(task, TRY(read_timeout(task, timeout)));
  const auto context = TRY(find_context(task, name));
  if (fewest < 0 || fewest > most) return Errno{EINVAL};
  const auto has_enough = [&] {
    return context->is_destroyed || std::ssize(context->events) >= fewest;
  };
  const Result<void> waited = wait_until(task, context->changes, kAnyEvent, has_enough, deadline);
  if (context->is_destroyed) return Errno{EINVAL};
  if (context->events.empty() && waited.failed_with(kInterrupted.code)) return Errno{EINTR};
  const auto end = context->events.begin() + std::min(most, std::ssize(context->events));
  const std::vector<IoEvent> taken(context->events.begin(), end);
  TRY(out.write_array(task, taken));
  context->events.erase(context->events.begin(), end);
  return taken.size();
}

Result<size_t> sys_io_pgetevents(Task& task, Address name, int64_t fewest, int64_t most,
                                 Out<IoEvent> out, In<Timespec> timeout,
                                 In<SignalMaskArgument> signals) {
  const auto [mask, mask_size] = TRY(signals.read_optional(task)).value_or(SignalMaskArgument{});
  TRY(mask_signals_for_call(task, {mask}, mask_size));
  return sys_io_getevents(task, name, fewest, most, out, timeout);
}

// No request is ever still in progress for another to find.
Result<void> sys_io_cancel(Task& task, Address /*name*/, In<IoRequest> request) {
  TRY(request.read(task));
  return Errno{EINVAL};
}

}  // namespace

std::span<const Syscall> aio_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_io_setup>(206, "io_setup", "capacity context:inout(io_context)"),
      syscall<sys_io_destroy>(207, "io_destroy", "context:io_context"),
      syscall<sys_io_getevents>(
          208, "io_getevents",
          "context:io_context fewest most:i64=count(events) events:out(IoEvent[]) timeout"),
      syscall<sys_io_submit>(
          209, "io_submit",
          "context:io_context count:i64=count(requests) requests:in(in(IoRequest)[])")
          .partial("Each request is done before the call returns. No IOCB_CMD_POLL."),
      syscall<sys_io_cancel>(210, "io_cancel", "context:io_context request")
          .partial("Every request is done already."),
      syscall<sys_io_pgetevents>(
          333, "io_pgetevents",
          "context:io_context fewest most:i64=count(events) events:out(IoEvent[]) timeout signals"),
  };
  return kRows;
}

}  // namespace cordon::sentry
