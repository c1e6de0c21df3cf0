// The files that sum a process up: stat, statm, status and limits.
#include <sched.h>

#include "sentry/fs/proc/files.h"
#include "sentry/kernel/tracee.h"
#include "sentry/mm/memory.h"
#include "sentry/security/syscall_filter.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry::proc {
namespace {

// Measuring memory gives up the kernel lock, so it comes first and the task is then found again.
struct Snapshot {
  MemoryUse memory;
  std::shared_ptr<Task> task;

  static Result<Snapshot> take(const Query& query) {
    const MemoryUse memory = MemoryUse::of(query.task, *target_of(query));
    auto task = query.about<Thread>().task();
    if (task == nullptr) return Errno{ESRCH};
    return Snapshot{memory, std::move(task)};
  }
};

struct Dispositions {
  uint64_t ignored = 0;
  uint64_t caught = 0;
};

Dispositions dispositions_of(const Process& process) {
  Dispositions sets;
  if (process.actions == nullptr) return sets;
  uint64_t bit = 1;
  for (const SignalAction& action : *process.actions) {
    if (action.handler == SignalAction::kIgnore) {
      sets.ignored |= bit;
    } else if (action.handler != SignalAction::kDefault) {
      sets.caught |= bit;
    }
    bit <<= 1;
  }
  return sets;
}

std::string_view state_name(char letter) {
  switch (letter) {
    case 'R': return "running";
    case 'S': return "sleeping";
    case 'T': return "stopped";
    case 't': return "tracing stop";
    default: return "zombie";
  }
}

std::string escaped_name(std::string_view name) {
  std::string escaped;
  for (const char c : name) {
    if (c == '\n' || c == '\\') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

// Fields 4 to 8 of stat.
void print_relations(const Process& process, const PidNamespace& pids, Text& out) {
  const auto terminal = process.settings.left_terminal ? nullptr : process.session()->terminal;
  const auto foreground = terminal != nullptr ? terminal->foreground() : nullptr;
  out.print("{} {} {} {} {} ", process.parent_pid(pids).value, process.group()->id().in(pids).value,
            process.session()->id().in(pids).value,
            terminal != nullptr ? terminal->device_number() : 0,
            foreground != nullptr ? foreground->id().in(pids).value : -1);
}

// Fields 9 to 22. The sentry sees no page faults, so their counts are zero.
void print_accounting(const Task& task, Thread::Scope scope, Text& out) {
  constexpr uint32_t kForkedWithoutExec = 0x40;
  constexpr int32_t kDefaultPriority = 20;
  const Process& process = task.process();
  const auto own = scope == Thread::Scope::kProcess ? process.cpu_time() : task.cpu_time();
  const auto& children = process.children_cpu_time();
  out.print("{} 0 0 0 0 {} {} {} {} {} {} {} 0 {} ", process.has_execed ? 0 : kForkedWithoutExec,
            own.user / kClockTick, own.system / kClockTick, children.user / kClockTick,
            children.system / kClockTick, kDefaultPriority + task.settings.nice, task.settings.nice,
            thread_count(process), process.start_time() / kClockTick);
}

// Fields 31 to 44. For compatibility these sets end before the real-time signals.
void print_signals_and_policy(const Task& task, Text& out) {
  constexpr uint64_t kClassic = 0x7fffffff;
  const Process& process = task.process();
  const Dispositions dispositions = dispositions_of(process);
  const bool has_exit_signal = process.exit_signal && task.tid() == process.pid();
  out.print("{} {} {} {} 0 0 0 {} 0 0 {} 0 0 0 ", task.signals.pending.set().bits & kClassic,
            task.signals.blocked.bits & kClassic, dispositions.ignored & kClassic,
            dispositions.caught & kClassic, has_exit_signal ? process.exit_signal->number() : -1,
            task.settings.policy);
}

void print_identity(const Task& task, const PidNamespace& pids, const UserNamespace& users,
                    Text& out) {
  const Process& process = task.process();
  const Credentials& who = task.credentials();
  out.print("Tgid:\t{}\nNgid:\t0\nPid:\t{}\nPPid:\t{}\nTracerPid:\t{}\n",
            process.global_pid().in(pids).value, task.global_tid().in(pids).value,
            process.parent_pid(pids).value,
            task.tracee ? task.tracee->tracer().global_tid().in(pids).value : 0);
  const auto print_ids = [&](std::string_view label, const Credentials::Ids& ids,
                             const IdMap& map) {
    out.print("{}:\t{}\t{}\t{}\t{}\n", label, map.shown(ids.real), map.shown(ids.effective),
              map.shown(ids.saved), map.shown(ids.filesystem));
  };
  print_ids("Uid", who.uid, users.uids);
  print_ids("Gid", who.gid, users.gids);
  out.print("FDSize:\t{}\nGroups:\t", task.resources.fds != nullptr ? task.fds().capacity() : 0);
  for (const Gid group : who.groups.ids()) out.print("{} ", users.gids.shown(group));
  out.append(who.groups.ids().empty() ? " \n" : "\n");

  // In each namespace from this /proc's to the task's own.
  const auto print_pid = [&](std::string_view label, const GlobalPid& pid) {
    std::string numbers;
    for (const PidNamespace* level = &task.pids(); level != pids.parent().get();
         level = level->parent().get()) {
      numbers.insert(0, fmt::format("\t{}", pid.in(*level).value));
    }
    out.print("NS{}:{}\n", label, numbers);
  };
  print_pid("tgid", process.global_pid());
  print_pid("pid", task.global_tid());
  print_pid("pgid", process.group()->id());
  print_pid("sid", process.session()->id());
}

void print_memory(const MemoryUse& use, Text& out) {
  const auto line = [&](std::string_view label, uint64_t bytes) {
    out.print("Vm{}:\t{:8} kB\n", label, bytes / kKiB);
  };
  line("Size", use.mapped);
  line("Lck", use.locked);
  line("HWM", use.resident);
  line("RSS", use.resident);
  line("Data", use.data);
  line("Stk", use.stack);
  line("Exe", use.program_code);
  line("Lib", use.other_code);
  line("Swap", 0);
}

void print_sets(const Task& task, Text& out) {
  const auto line = [&](std::string_view label, uint64_t bits) {
    out.print("{}:\t{:016x}\n", label, bits);
  };
  const Process& process = task.process();
  const Dispositions dispositions = dispositions_of(process);
  out.print("SigQ:\t{}/{}\n", task.signals.pending.size() + process.pending.size(),
            process.limit(RLIMIT_SIGPENDING).soft);
  line("SigPnd", task.signals.pending.set().bits);
  line("ShdPnd", process.pending.set().bits);
  line("SigBlk", task.signals.blocked.bits);
  line("SigIgn", dispositions.ignored);
  line("SigCgt", dispositions.caught);
  const Credentials& who = task.credentials();
  line("CapInh", who.inheritable);
  line("CapPrm", who.permitted);
  line("CapEff", who.effective);
  line("CapBnd", who.bounding);
  line("CapAmb", who.ambient);
}

void print_affinity(const Task& task, Text& out) {
  std::vector<bool> allowed = task.settings.excluded_cpus;
  allowed.resize(task.kernel().options().cpu_count);
  allowed.flip();
  out.print("Cpus_allowed:\t{}\nCpus_allowed_list:\t{}\nMems_allowed:\t1\nMems_allowed_list:\t0\n",
            synthetic::cpu_mask(allowed), synthetic::cpu_list(allowed));
}

}  // namespace

size_t thread_count(const Process& process) {
  return process.tasks().size() + (process.leader().state() == Task::State::kExited ? 1 : 0);
}

char state_letter(const Task& task) {
  switch (task.state()) {
    case Task::State::kExited: return 'Z';
    case Task::State::kStopped: return task.tracee ? 't' : 'T';
    case Task::State::kSleeping: return 'S';
    // An init has no thread, and never runs.
    default: return task.process().parent() == nullptr ? 'S' : 'R';
  }
}

Result<void> show_stat(const Query& query, Text& out) {
  const auto [memory, task] = TRY(Snapshot::take(query));
  const Process& process = task->process();
  // Addresses would undo the randomizing of another user's layout.
  const bool inspectable = query.task.may_inspect(*task);
  const ProgramImage hidden;
  const ProgramImage& image =
      inspectable && task->resources.memory != nullptr ? task->memory().image() : hidden;
  const auto& status = process.unreported();

  out.print("{} ({}) {} ", shown(query, task->global_tid()), task->settings.name,
            state_letter(*task));
  print_relations(process, *query.about<Thread>().pids(), out);
  print_accounting(*task, query.about<Thread>().scope(), out);
  out.print("{} {} {} {} {} {} 0 0 ", memory.mapped, memory.resident / kPageSize,
            process.limit(RLIMIT_RSS).soft, image.code.start.value, image.code.end.value,
            image.stack_start.value);
  print_signals_and_policy(*task, out);
  out.print("{} {} {} {} {} {} {} {}\n", image.data.start.value, image.data.end.value,
            image.heap_start.value, image.arguments.start.value, image.arguments.end.value,
            image.environment.start.value, image.environment.end.value,
            inspectable && process.is_zombie() && status ? status->encoded() : 0);
  return {};
}

Result<void> show_statm(const Query& query, Text& out) {
  const MemoryUse use = MemoryUse::of(query.task, *target_of(query));
  out.print("{} {} 0 {} 0 {} 0\n", use.mapped / kPageSize, use.resident / kPageSize,
            use.program_code / kPageSize, (use.data + use.stack) / kPageSize);
  return {};
}

Result<void> show_status(const Query& query, Text& out) {
  const auto [memory, task] = TRY(Snapshot::take(query));
  const char state = state_letter(*task);
  out.print("Name:\t{}\n", escaped_name(task->settings.name));
  if (task->resources.fs != nullptr) out.print("Umask:\t{:04o}\n", task->fs().umask);
  out.print("State:\t{} ({})\n", state, state_name(state));
  print_identity(*task, *query.about<Thread>().pids(), query.task.users(), out);
  if (task->resources.memory != nullptr) print_memory(memory, out);
  out.print("Threads:\t{}\n", thread_count(task->process()));
  print_sets(*task, out);
  const SyscallFilter* filter = task->settings.filter.get();
  const bool has_programs = filter != nullptr && !filter->is_strict();
  out.print("NoNewPrivs:\t{:d}\nSeccomp:\t{}\nSeccomp_filters:\t{}\n",
            task->credentials().no_new_privileges,
            has_programs        ? 2
            : filter != nullptr ? 1
                                : 0,
            has_programs ? filter->chain_length() : 0);
  print_affinity(*task, out);
  return {};
}

Result<void> show_limits(const Query& query, Text& out) {
  const auto target = target_of(query);
  const auto amount = [](uint64_t value) {
    return value == kUnlimited ? "unlimited" : std::to_string(value);
  };
  const auto line = [&](int resource, std::string_view name, std::string_view unit) {
    const Limit& limit = target->process().limit(resource);
    out.print("Max {:<21} {:<20} {:<20} {:<{}}\n", name, amount(limit.soft), amount(limit.hard),
              unit, unit.empty() ? 0 : 10);
  };
  out.print("{:<25} {:<20} {:<20} {:<10}\n", "Limit", "Soft Limit", "Hard Limit", "Units");
  line(RLIMIT_CPU, "cpu time", "seconds");
  line(RLIMIT_FSIZE, "file size", "bytes");
  line(RLIMIT_DATA, "data size", "bytes");
  line(RLIMIT_STACK, "stack size", "bytes");
  line(RLIMIT_CORE, "core file size", "bytes");
  line(RLIMIT_RSS, "resident set", "bytes");
  line(RLIMIT_NPROC, "processes", "processes");
  line(RLIMIT_NOFILE, "open files", "files");
  line(RLIMIT_MEMLOCK, "locked memory", "bytes");
  line(RLIMIT_AS, "address space", "bytes");
  line(RLIMIT_LOCKS, "file locks", "locks");
  line(RLIMIT_SIGPENDING, "pending signals", "signals");
  line(RLIMIT_MSGQUEUE, "msgqueue size", "bytes");
  line(RLIMIT_NICE, "nice priority", "");
  line(RLIMIT_RTPRIO, "realtime priority", "");
  line(RLIMIT_RTTIME, "realtime timeout", "us");
  return {};
}

}  // namespace cordon::sentry::proc
