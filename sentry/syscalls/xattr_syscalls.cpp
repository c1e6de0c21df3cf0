#include <sys/xattr.h>

#include <linux/limits.h>

#include "sentry/abi/file.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/path_arguments.h"
#include "sentry/syscalls/row.h"
#include "sentry/vfs/xattrs.h"

namespace cordon::sentry {
namespace {

// Each of the older calls comes in three forms, which differ in how they name the file.
struct ByPath {
  using Argument = InString;
  static Result<Path> find(Task& task, InString path) {
    return resolve_argument(task, kCurrentDirectory, path);
  }
};

struct ByLink {
  using Argument = InString;
  static Result<Path> find(Task& task, InString path) {
    return resolve_argument(task, kCurrentDirectory, path, AT_SYMLINK_NOFOLLOW);
  }
};

struct ByDescriptor {
  using Argument = Fd;
  static Result<Path> find(const Task& task, Fd fd) { return place_of_open_file(task, fd); }
};

Result<Path> find_at(Task& task, Fd directory, InString path, AtFlags flags) {
  TRY(flags.known_or(EINVAL));
  const bool is_descriptor =
      flags.has(AT_EMPTY_PATH) && (path.is_null() || TRY(path.read(task)).empty());
  if (!is_descriptor) return resolve_argument(task, directory, path, flags.bits);
  return directory == kCurrentDirectory ? task.fs().cwd : place_of_open_file(task, directory);
}

using Finder = FunctionRef<Result<Path>()>;

Result<std::string> read_name(const Task& task, InString name) {
  Result<std::string> text = name.read(task, XATTR_NAME_MAX + 1);
  if (text.failed_with(ENAMETOOLONG) || (text.ok() && text->empty())) return Errno{ERANGE};
  return text;
}

// With no room at all, the caller asks only for the size.
Result<size_t> answer(const Task& task, std::string_view text, OutBytes out) {
  if (out.size == 0) return text.size();
  if (text.size() > XATTR_SIZE_MAX) return Errno{E2BIG};
  if (text.size() > out.size) return Errno{ERANGE};
  TRY(task.copy_out(out.address, text_bytes(text)));
  return text.size();
}

Result<void> set(Task& task, Finder find, InString name, InBytes value, uint32_t flags) {
  TRY(Flags<XATTR_CREATE | XATTR_REPLACE>{flags}.known_or(EINVAL));
  XattrChange change{.name = TRY(read_name(task, name)), .conditions = flags};
  if (value.size > XATTR_SIZE_MAX) return Errno{E2BIG};
  change.value = as_text(TRY(In<std::byte>{value.address}.read_array(task, value.size)));
  return change_xattr(task, TRY(find()), change);
}

Result<size_t> get(Task& task, Finder find, InString name, OutBytes value) {
  const std::string text = TRY(read_name(task, name));
  return answer(task, TRY(get_xattr(task, TRY(find()), text)), value);
}

Result<size_t> list(Task& task, const Path& file, OutBytes out) {
  std::string names;
  for (const std::string& name : TRY(list_xattrs(task, file))) names.append(name).push_back('\0');
  return answer(task, names, out);
}

Result<void> remove(Task& task, Finder find, InString name) {
  const XattrChange change{TRY(read_name(task, name))};
  return change_xattr(task, TRY(find()), change);
}

template <class By>
Result<void> sys_setxattr(Task& task, typename By::Argument file, InString name, InBytes value,
                          uint32_t flags) {
  return set(
      task, [&] { return By::find(task, file); }, name, value, flags);
}

template <class By>
Result<size_t> sys_getxattr(Task& task, typename By::Argument file, InString name, OutBytes value) {
  return get(
      task, [&] { return By::find(task, file); }, name, value);
}

template <class By>
Result<size_t> sys_listxattr(Task& task, typename By::Argument file, OutBytes names) {
  return list(task, TRY(By::find(task, file)), names);
}

template <class By>
Result<void> sys_removexattr(Task& task, typename By::Argument file, InString name) {
  return remove(
      task, [&] { return By::find(task, file); }, name);
}

Result<void> sys_setxattrat(Task& task, Fd directory, InString path, AtFlags flags, InString name,
                            InBytes in) {
  const auto arguments = TRY(in.read_extensible<XattrArguments>(task, sizeof(XattrArguments)));
  return set(
      task, [&] { return find_at(task, directory, path, flags); }, name,
      {arguments.value, arguments.size}, arguments.flags);
}

Result<size_t> sys_getxattrat(Task& task, Fd directory, InString path, AtFlags flags, InString name,
                              InBytes in) {
  const auto arguments = TRY(in.read_extensible<XattrArguments>(task, sizeof(XattrArguments)));
  if (arguments.flags != 0) return Errno{EINVAL};
  return get(task, [&] { return find_at(task, directory, path, flags); }, name,
             {arguments.value, arguments.size});
}

Result<size_t> sys_listxattrat(Task& task, Fd directory, InString path, AtFlags flags,
                               OutBytes names) {
  return list(task, TRY(find_at(task, directory, path, flags)), names);
}

Result<void> sys_removexattrat(Task& task, Fd directory, InString path, AtFlags flags,
                               InString name) {
  return remove(
      task, [&] { return find_at(task, directory, path, flags); }, name);
}

constexpr const char* kNames =
    "No access control lists or file capabilities. On the host's files, only `user.` names.";

}  // namespace

std::span<const Syscall> xattr_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_setxattr<ByPath>>(188, "setxattr",
                                    "path name:in(xattr_name) value size flags:xattr_flags")
          .partial(kNames),
      syscall<sys_setxattr<ByLink>>(189, "lsetxattr",
                                    "path name:in(xattr_name) value size flags:xattr_flags")
          .partial(kNames),
      syscall<sys_setxattr<ByDescriptor>>(190, "fsetxattr",
                                          "fd name:in(xattr_name) value size flags:xattr_flags")
          .partial(kNames),
      syscall<sys_getxattr<ByPath>>(191, "getxattr", "path name:in(xattr_name) value size"),
      syscall<sys_getxattr<ByLink>>(192, "lgetxattr", "path name:in(xattr_name) value size"),
      syscall<sys_getxattr<ByDescriptor>>(193, "fgetxattr", "fd name:in(xattr_name) value size"),
      syscall<sys_listxattr<ByPath>>(194, "listxattr", "path names size"),
      syscall<sys_listxattr<ByLink>>(195, "llistxattr", "path names size"),
      syscall<sys_listxattr<ByDescriptor>>(196, "flistxattr", "fd names size"),
      syscall<sys_removexattr<ByPath>>(197, "removexattr", "path name:in(xattr_name)"),
      syscall<sys_removexattr<ByLink>>(198, "lremovexattr", "path name:in(xattr_name)"),
      syscall<sys_removexattr<ByDescriptor>>(199, "fremovexattr", "fd name:in(xattr_name)"),
      syscall<sys_setxattrat>(
          463, "setxattrat",
          "dirfd path flags:at_flags name:in(xattr_name) arguments:in(XattrArguments) size")
          .partial(kNames),
      syscall<sys_getxattrat>(
          464, "getxattrat",
          "dirfd path flags:at_flags name:in(xattr_name) arguments:in(OutXattrArguments) size"),
      syscall<sys_listxattrat>(465, "listxattrat", "dirfd path flags:at_flags names size"),
      syscall<sys_removexattrat>(466, "removexattrat",
                                 "dirfd path flags:at_flags name:in(xattr_name)"),
  };
  return kRows;
}

}  // namespace cordon::sentry
