#include "sentry/kernel/exec.h"

#include "sentry/control/notice.h"
#include "sentry/kernel/clone.h"
#include "sentry/kernel/task.h"
#include "sentry/loader/load.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

// Fails if the task is itself killed first, by an exit or by another thread's exec.
Result<void> end_other_threads(Task& task) {
  Process& process = task.process();
  if (task.is_killed()) return Errno{EAGAIN};
  for (Task* other : process.tasks()) {
    if (other != &task) other->kill();
  }
  while (process.tasks().size() > 1 && !task.is_killed()) task.sleep();
  if (task.is_killed()) return Errno{EAGAIN};
  return {};
}

std::string task_name_for(std::string_view path) {
  constexpr size_t kMaxNameSize = 15;
  return std::string(path.substr(path.rfind('/') + 1, kMaxNameSize));
}

void tell_of(const Task& task, const Program& program) {
  using control::Notice;
  Notice notice{Notice::Kind::kExecuted, task.process().pid().value, task.settings.name,
                program.name.substr(0, Notice::kMaxText)};
  size_t room = Notice::kMaxText;
  for (const std::string& argument : program.arguments) {
    notice.is_cut = notice.arguments.size() == Notice::kMaxArguments;
    if (notice.is_cut) break;
    notice.arguments.push_back(argument.substr(0, room));
    notice.is_cut = argument.size() > room;
    if (notice.is_cut) break;
    room -= argument.size();
  }
  task.kernel().notify(notice);
}

}  // namespace

Result<void> execute(Task& task, const Program& program) {
  Process& process = task.process();
  Credentials credentials = task.credentials().after_exec();
  LoadedProgram loaded = TRY(load_program(task, program, credentials));
  auto context = TRY(unlocked(task, [&] { return loaded.memory->space().create_context(); }));
  TRY(end_other_threads(task));
  if (task.resources.fds.use_count() > 1) task.resources.fds = TRY(task.fds().copy());

  task.set_context(std::move(context));
  task.leave_address_space();
  task.resources.memory = std::move(loaded.memory);
  process.make_leader(task);
  process.note_exec();
  task.fds().close_for_exec();
  reset_signal_handlers(task);
  task.signals.stack = {};
  task.take_continuation();
  task.settings.name = task_name_for(program.name);
  if (task.kernel().options().notices_programs) tell_of(task, program);

  const bool plain = credentials.uid.real == credentials.uid.effective &&
                     credentials.gid.real == credentials.gid.effective;
  task.set_credentials(std::move(credentials));
  process.settings.dumpable = plain;

  constexpr uint64_t kInterruptsEnabled = 0x202;
  task.registers = {.rsp = loaded.stack.value,
                    .rip = loaded.entry.value,
                    .rflags = kInterruptsEnabled,
                    .cs = kUserCodeSegment,
                    .ss = kUserStackSegment};
  return {};
}

}  // namespace cordon::sentry
