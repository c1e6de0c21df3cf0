#include "platform/jail/cell.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/jail/capabilities.h"

namespace cordon::jail {
namespace {

Outcome<void> step(int64_t status, std::string_view what) {
  if (status < 0) return failure(what, Errno::last());
  return {};
}

// A copy of the mounts at and below `path`, attached nowhere.
Result<UniqueFd> detached_copy(const std::string& path, Access access, Cell::Submounts submounts) {
  const unsigned depth = submounts == Cell::Submounts::kKept ? AT_RECURSIVE : 0;
  UniqueFd tree(open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | depth));
  if (!tree.valid()) return Errno::last();
  mount_attr attributes{.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
  if (access == Access::kRead) attributes.attr_set |= MOUNT_ATTR_RDONLY;
  if (mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) !=
      0) {
    return Errno::last();
  }
  return tree;
}

Result<UniqueFd> open_in_place(const std::string& path) {
  UniqueFd tree(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!tree.valid()) return Errno::last();
  return tree;
}

// A parent that died before the request sends no signal, and in a pid namespace getppid cannot tell
// of that. But a process closes its descriptors before it signals its children, and the launcher is
// the only reader of stderr.
Outcome<void> die_with_launcher() {
  TRY(step(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "cannot ask for a parent-death signal"));
  if ((TRY(host::poll_now(STDERR_FILENO, 0).context("poll")) & POLLERR) != 0) {
    return Failure{"the launcher has gone"};
  }
  return {};
}

}  // namespace

Outcome<void> unshare_namespaces(Network network) {
  const int own_network = network == Network::kNone ? CLONE_NEWNET : 0;
  TRY(step(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | own_network),
           "cannot make namespaces"));
  return step(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr),
              "cannot make the mounts private");
}

Outcome<void> enter_empty_root() {
  constexpr unsigned kInert =
      MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
  constexpr std::string_view kMaking = "cannot make an empty root";
  const UniqueFd context(fsopen("tmpfs", FSOPEN_CLOEXEC));
  TRY(step(context.get(), kMaking));
  TRY(step(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), kMaking));
  const UniqueFd root(fsmount(context.get(), FSMOUNT_CLOEXEC, kInert));
  TRY(step(root.get(), kMaking));
  TRY(step(move_mount(root.get(), "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH), kMaking));

  // Pivoting onto "." stacks the old root on the new one, which needs no directory for it.
  constexpr std::string_view kEntering = "cannot change to an empty root";
  TRY(step(fchdir(root.get()), kEntering));
  TRY(step(syscall(SYS_pivot_root, ".", "."), kEntering));
  return step(umount2(".", MNT_DETACH), kEntering);
}

Outcome<Cell> Cell::enter(Network network) {
  TRY(die_with_launcher());
  Cell cell;
  cell.namespaces_ = unshare_namespaces(network);
  cell.landlock_ = Ruleset::create(network);
  return cell;
}

Result<UniqueFd> Cell::admit(const std::string& path, Access access, Submounts submounts) {
  if (submounts == Submounts::kLeftOut && !namespaces_.ok()) return Errno{EOPNOTSUPP};
  UniqueFd tree =
      TRY(namespaces_.ok() ? detached_copy(path, access, submounts) : open_in_place(path));
  if (landlock_.ok()) TRY(landlock_->allow(tree.get(), access));
  has_writable_tree_ |= access == Access::kReadWrite;
  return tree;
}

Outcome<void> Cell::lock(uint64_t kept) && {
  if (namespaces_.ok()) namespaces_ = enter_empty_root();
  // Without a pid namespace, only Landlock keeps a role from the memory of the user's processes.
  if (namespaces_.ok() && getpid() != 1) namespaces_ = Failure{"cannot make a pid namespace"};
  if (!namespaces_.ok() && !landlock_.ok()) {
    return Failure{fmt::format(
        "this host offers neither namespaces ({}) nor Landlock ({}); `cordon doctor` says how to "
        "enable one",
        namespaces_.error().message, landlock_.error().text())};
  }

  TRY(step(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot set no_new_privs"));
  if (landlock_.ok()) {
    const Ruleset ruleset = landlock_.take();
    // Where namespaces do the same job, it is not worth breaking rename.
    if (!namespaces_.ok() || !has_writable_tree_ || ruleset.can_allow_moves()) {
      TRY(ruleset.enforce().context("cannot enforce the Landlock rules"));
    }
  }
  return drop_capabilities(kept).context("cannot drop capabilities");
}

}  // namespace cordon::jail
