#include "sentry/fs/types.h"

#include <linux/capability.h>

#include <algorithm>
#include <charconv>

#include "sentry/fs/devpts/devpts.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/sys/sys.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/ipc/ipc_namespace.h"
#include "sentry/ipc/posix_queue.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {
namespace {

Result<uint32_t> number_in(std::string_view text, int base) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc() || end != text.end()) return Errno{EINVAL};
  return number;
}

// Sizes are taken and not kept: the sandbox's limits are the ones that hold.
Result<TmpfsOptions> parse_tmpfs_options(const Task& task, std::string_view rest) {
  constexpr std::array<std::string_view, 8> kIgnored{"",     "size",   "nr_blocks", "nr_inodes",
                                                     "huge", "noswap", "inode32",   "inode64"};
  TmpfsOptions options{.uid = task.credentials().uid.filesystem,
                       .gid = task.credentials().gid.filesystem};
  while (!rest.empty()) {
    std::string_view value = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(value.size() + 1, rest.size()));
    const std::string_view name = value.substr(0, value.find('='));
    value.remove_prefix(std::min(name.size() + 1, value.size()));
    if (name == "mode") {
      options.permissions = TRY(number_in(value, 8)) & 07777;
    } else if (name == "uid") {
      options.uid = TRY(task.users().uids.accept(TRY(number_in(value, 10))));
    } else if (name == "gid") {
      options.gid = TRY(task.users().gids.accept(TRY(number_in(value, 10))));
    } else if (std::ranges::count(kIgnored, name) == 0) {
      return Errno{EINVAL};
    }
  }
  return options;
}

Result<void> check_owns(const Task& task, const Namespace& space) {
  if (!task.credentials().has_in(*space.owner, CAP_SYS_ADMIN)) return Errno{EPERM};
  return {};
}

Result<InodeRef> make_root(Task& task, std::string_view type, std::string_view options) {
  Kernel& kernel = task.kernel();
  if (type == "tmpfs" || type == "ramfs")
    return make_tmpfs(kernel, TRY(parse_tmpfs_options(task, options)));
  if (type == "devpts") return create_devpts(kernel);
  if (type == "sysfs") return create_sys(kernel);
  if (type == "cgroup2") return create_cgroup(kernel);
  if (type != "proc") return Errno{ENODEV};
  TRY(check_owns(task, task.pids()));
  return create_proc(kernel, task.namespaces().pids);
}

}  // namespace

Result<DentryRef> make_file_system(Task& task, std::string_view type, std::string_view options) {
  if (type != "mqueue") return Dentry::create_root(TRY(make_root(task, type, options)));
  TRY(check_owns(task, *task.namespaces().ipc));
  return TRY(posix_queue_directory(task)).dentry;
}

}  // namespace cordon::sentry
