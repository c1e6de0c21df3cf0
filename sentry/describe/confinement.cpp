// How one process confines or inspects another: mounts, seccomp, Landlock and ptrace.
#include <fcntl.h>
#include <sys/mount.h>

#include <linux/filter.h>
#include <linux/kcmp.h>
#include <linux/landlock.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>

#include "sentry/describe/definer.h"

namespace cordon::describe {

void define_confinement_types(Definer& define) {
  define.alias("file_system_type:string");
  define.alias("mount_options:string");
  define.flags("mount_flags:u64",
               NAMED(MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT, MS_NOSYMFOLLOW,
                     MS_NOATIME, MS_BIND, MS_MOVE, MS_REC, MS_SILENT, MS_UNBINDABLE, MS_PRIVATE,
                     MS_SLAVE, MS_SHARED, MS_RELATIME));
  define.flags("unmount_flags", NAMED(MNT_FORCE, MNT_DETACH, MNT_EXPIRE, UMOUNT_NOFOLLOW));
  define.flags("mount_attributes:u64", NAMED(MOUNT_ATTR_RDONLY, MOUNT_ATTR_NOSUID, MOUNT_ATTR_NODEV,
                                             MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSYMFOLLOW));
  define.flags("mount_scope",
               NAMED(AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, AT_NO_AUTOMOUNT, AT_RECURSIVE));
  define.structure("MountChange",
                   "set:mount_attributes clear:mount_attributes propagation:x64 users:u64");

  define.choice("seccomp_operation",
                NAMED(SECCOMP_SET_MODE_STRICT, SECCOMP_SET_MODE_FILTER, SECCOMP_GET_ACTION_AVAIL));
  define.flags(
      "seccomp_flags",
      NAMED(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_FILTER_FLAG_LOG, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
            SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_TSYNC_ESRCH));
  define.alias("filter_code:x16");
  define.alias("filter_operand:x32");
  define.structure("FilterInstruction",
                   "code:filter_code if_true:u8 if_false:u8 operand:filter_operand");
  define.structure("FilterProgram",
                   "count:u16=count(instructions) _:pad[6] instructions:in(FilterInstruction[])");

  define.flags(
      "file_rights:u64",
      NAMED(LANDLOCK_ACCESS_FS_EXECUTE, LANDLOCK_ACCESS_FS_WRITE_FILE, LANDLOCK_ACCESS_FS_READ_FILE,
            LANDLOCK_ACCESS_FS_READ_DIR, LANDLOCK_ACCESS_FS_REMOVE_DIR,
            LANDLOCK_ACCESS_FS_REMOVE_FILE, LANDLOCK_ACCESS_FS_MAKE_DIR,
            LANDLOCK_ACCESS_FS_MAKE_REG, LANDLOCK_ACCESS_FS_MAKE_SYM, LANDLOCK_ACCESS_FS_REFER));
  define.structure("LandlockRuleset", "files:file_rights ports:x64 scopes:x64");
  define.choice("rule_kind", {{"LANDLOCK_RULE_PATH_BENEATH", 1}, {"LANDLOCK_RULE_NET_PORT", 2}});
  define.structure("LandlockPathRule", "rights:file_rights parent:dirfd");
  define.structure("LandlockPortRule", "rights:x64 port:u64");

  define.choice("comparison", NAMED(KCMP_FILE, KCMP_VM, KCMP_FILES, KCMP_FS, KCMP_SIGHAND, KCMP_IO,
                                    KCMP_SYSVSEM));
  define.choice("ptrace_request:u64", NAMED(PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE,
                                            PTRACE_CONT, PTRACE_SYSCALL, PTRACE_DETACH));
  define.flags("ptrace_options:u64",
               NAMED(PTRACE_O_TRACESYSGOOD, PTRACE_O_TRACEFORK, PTRACE_O_TRACEVFORK,
                     PTRACE_O_TRACECLONE, PTRACE_O_TRACEEXEC, PTRACE_O_TRACEVFORKDONE,
                     PTRACE_O_TRACEEXIT, PTRACE_O_TRACESECCOMP, PTRACE_O_EXITKILL));
}

void define_confinement_variants(Definer& define) {
  define.variants("seccomp", "operation=% argument:in(FilterProgram)",
                  NAMED(SECCOMP_SET_MODE_FILTER));
  define.variants("landlock_add_rule", "kind=% rule:in(LandlockPathRule)",
                  {{"LANDLOCK_RULE_PATH_BENEATH", 1}});
  define.variants("landlock_add_rule", "kind=% rule:in(LandlockPortRule)",
                  {{"LANDLOCK_RULE_NET_PORT", 2}});

  const auto ptrace = [&](const std::string& changes, const Constants& requests) {
    define.variants("ptrace", "request=% " + changes, requests);
  };
  ptrace("-tid -address -data", NAMED(PTRACE_TRACEME));
  ptrace("-address -data", NAMED(PTRACE_ATTACH, PTRACE_KILL, PTRACE_INTERRUPT, PTRACE_LISTEN));
  ptrace("address:u64 data:ptrace_options", NAMED(PTRACE_SEIZE, PTRACE_SETOPTIONS));
  ptrace("-address data:signal",
         NAMED(PTRACE_CONT, PTRACE_SYSCALL, PTRACE_SINGLESTEP, PTRACE_SYSEMU, PTRACE_DETACH));
  ptrace("data:out(x64)", NAMED(PTRACE_PEEKTEXT, PTRACE_PEEKDATA, PTRACE_GETEVENTMSG));
  ptrace("data:x64", NAMED(PTRACE_POKETEXT, PTRACE_POKEDATA));
  ptrace("address:offset data:out(x64)", NAMED(PTRACE_PEEKUSR));
  ptrace("address:offset data:x64", NAMED(PTRACE_POKEUSR));
  ptrace("-address data:inout(x64[27])", NAMED(PTRACE_GETREGS, PTRACE_SETREGS));
  ptrace("-address data:inout(x64[64])", NAMED(PTRACE_GETFPREGS, PTRACE_SETFPREGS));
  ptrace("address:u64 data:inout(OutIovec)", NAMED(PTRACE_GETREGSET, PTRACE_SETREGSET));
  ptrace("-address data:inout(PaddedSignalInfo)", NAMED(PTRACE_GETSIGINFO, PTRACE_SETSIGINFO));
  ptrace("address:in(i32[4]) data:out(PaddedSignalInfo)", NAMED(PTRACE_PEEKSIGINFO));
  ptrace("address:mask_size data:inout(SignalSet)", NAMED(PTRACE_GETSIGMASK, PTRACE_SETSIGMASK));
  ptrace("address:length data:out(x64[11])", NAMED(PTRACE_GET_SYSCALL_INFO));
}

}  // namespace cordon::describe
