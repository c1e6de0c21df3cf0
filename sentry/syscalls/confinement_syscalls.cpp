// How a guest confines itself: seccomp and Landlock.
#include <fcntl.h>

#include <linux/capability.h>
#include <linux/seccomp.h>

#include <algorithm>

#include "sentry/security/landlock.h"
#include "sentry/security/syscall_filter.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/seccomp.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

// It could otherwise mislead a set-id program.
bool may_confine_itself(const Task& task) {
  return task.credentials().no_new_privileges || task.credentials().has_own(CAP_SYS_ADMIN);
}

// With SECCOMP_FILTER_FLAG_TSYNC, gives the tid of a thread that stands in the way.
Result<uint64_t> add_filter(Task& task, uint32_t flags, In<FilterProgram> in) {
  constexpr uint32_t kKnown = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG |
                              SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
  TRY(Flags<kKnown>{flags}.known_or(EINVAL));
  const FilterProgram program = TRY(in.read(task));
  if (program.count == 0 || program.count > SyscallFilter::kMaxInstructions) return Errno{EINVAL};
  if (!may_confine_itself(task)) return Errno{EACCES};
  if (program.instructions.is_null()) return Errno{EINVAL};
  const auto filter = TRY(SyscallFilter::create(
      task, TRY(In<FilterInstruction>{program.instructions}.read_array(task, program.count))));

  if ((flags & SECCOMP_FILTER_FLAG_TSYNC) != 0) {
    for (const Task* thread : task.process().tasks()) {
      if (filter->includes(thread->settings.filter.get())) continue;
      if ((flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH) != 0) return Errno{ESRCH};
      return static_cast<uint64_t>(thread->tid().value);
    }
    for (Task* thread : task.process().tasks()) thread->settings.filter = filter;
  }
  task.settings.filter = filter;
  return 0U;
}

bool is_offered(uint32_t action) {
  constexpr std::array kActions{SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP,
                                SECCOMP_RET_ERRNO,        SECCOMP_RET_TRACE,       SECCOMP_RET_LOG,
                                SECCOMP_RET_ALLOW};
  return std::ranges::count(kActions, action) != 0;
}

class RulesetFile final : public File {
 public:
  RulesetFile(Path path, landlock::Ruleset its_rules)
      : File(std::move(path), O_RDWR), rules(std::move(its_rules)) {}

  static Result<std::shared_ptr<RulesetFile>> get(const Task& task, Fd fd) {
    auto file = std::dynamic_pointer_cast<RulesetFile>(TRY(task.fds().get(fd)));
    if (!file) return Errno{EBADFD};
    return file;
  }

  landlock::Ruleset rules;
};

Result<Fd> sys_landlock_create_ruleset(Task& task, InBytes in, uint32_t flags) {
  using namespace landlock;
  constexpr uint32_t kAskVersion = 1;
  if (flags == kAskVersion && in.address.is_null() && in.size == 0) return Fd{kAbiVersion};
  if (flags != 0) return Errno{EINVAL};
  if (in.address.is_null()) return Errno{EFAULT};
  const auto handled =
      TRY(in.read_extensible<LandlockRuleset>(task, sizeof(LandlockRuleset::files)));
  if ((handled.files & ~kAllFileSystemRights) != 0 ||
      (handled.ports & ~(kBindPort | kConnectPort)) != 0 ||
      (handled.scopes & ~(kAbstractSockets | kSignals)) != 0) {
    return Errno{EINVAL};
  }
  if ((handled.files | handled.ports | handled.scopes) == 0) return Errno{ENOMSG};
  Ruleset rules = TRY(Ruleset::create(task.kernel().heap(), handled));
  Path path = TRY(anonymous_path(task, FileType::kAnonymous, "[landlock-ruleset]"));
  return task.fds().add(task, std::make_shared<RulesetFile>(std::move(path), std::move(rules)),
                        CloseOnExec{true});
}

Result<void> check_rights(landlock::Rights wanted, landlock::Rights handled) {
  if (wanted == 0) return Errno{ENOMSG};
  if ((wanted & ~handled) != 0) return Errno{EINVAL};
  return {};
}

Result<void> add_path_rule(const Task& task, landlock::Ruleset& rules,
                           const LandlockPathRule& rule) {
  const landlock::Rights rights = uint64_t{rule.rights[1]} << 32 | rule.rights[0];
  TRY(check_rights(rights, rules.handled().files));
  const Path path = TRY(task.fds().get_even_if_path(rule.parent))->path();
  if (path.mount->is_internal()) return Errno{EBADFD};
  if (path.inode().type() != FileType::kDirectory) TRY(check_rights(rights, landlock::kFileRights));
  return rules.allow(path.dentry, rights);
}

Result<void> sys_landlock_add_rule(Task& task, Fd fd, uint32_t kind, Address rule, Flags<0> flags) {
  constexpr uint32_t kPathBeneath = 1;
  constexpr uint32_t kNetPort = 2;
  TRY(flags.known_or(EINVAL));
  const auto file = TRY(RulesetFile::get(task, fd));
  if (kind == kPathBeneath)
    return add_path_rule(task, file->rules, TRY(In<LandlockPathRule>{rule}.read(task)));
  if (kind != kNetPort) return Errno{EINVAL};
  const auto [rights, port] = TRY(In<LandlockPortRule>{rule}.read(task));
  TRY(check_rights(rights, file->rules.handled().ports));
  if (port > UINT16_MAX) return Errno{EINVAL};
  return file->rules.allow(static_cast<uint16_t>(port), rights);
}

Result<void> sys_landlock_restrict_self(Task& task, Fd fd, Flags<0> flags) {
  if (!may_confine_itself(task)) return Errno{EPERM};
  TRY(flags.known_or(EINVAL));
  landlock::Ruleset rules = TRY(TRY(RulesetFile::get(task, fd))->rules.copy(task.kernel().heap()));
  Credentials next = task.credentials();
  next.domain = TRY(landlock::Domain::create(next.domain, std::move(rules)));
  task.set_credentials(std::move(next));
  return {};
}

}  // namespace

Result<uint64_t> control_filters(Task& task, uint32_t operation, uint32_t flags, Address argument) {
  if (operation == SECCOMP_SET_MODE_FILTER) return add_filter(task, flags, {argument});
  if (flags != 0) return Errno{EINVAL};
  if (operation == SECCOMP_GET_ACTION_AVAIL) {
    if (!is_offered(TRY(In<uint32_t>{argument}.read(task)))) return Errno{EOPNOTSUPP};
    return 0U;
  }
  if (operation != SECCOMP_SET_MODE_STRICT || !argument.is_null() || task.settings.filter)
    return Errno{EINVAL};
  task.settings.filter = SyscallFilter::strict(task);
  return 0U;
}

std::span<const Syscall> confinement_syscalls() {
  static constexpr std::array kRows{
      syscall<control_filters>(317, "seccomp",
                               "operation:seccomp_operation flags:seccomp_flags argument")
          .partial("No user notification. SECCOMP_RET_LOG allows the call and logs nothing."),
      syscall<sys_landlock_create_ruleset>(444, "landlock_create_ruleset",
                                           "rights:in(LandlockRuleset) size flags:u32")
          .returns("ruleset")
          .partial("Version 6 of the interface."),
      syscall<sys_landlock_add_rule>(445, "landlock_add_rule",
                                     "fd:ruleset kind:rule_kind rule flags"),
      syscall<sys_landlock_restrict_self>(446, "landlock_restrict_self", "fd:ruleset flags"),
  };
  return kRows;
}

}  // namespace cordon::sentry
