// The server's requests about extended attributes.
#include <fcntl.h>
#include <sys/xattr.h>

#include <linux/limits.h>

#include "gofer/server/server.h"

namespace cordon::gofer {
namespace {

Result<void> check_xattr_name(const std::string& name) {
  if (name.find('\0') != std::string::npos) return Errno{EINVAL};
  if (!name.starts_with(kXattrPrefix)) return Errno{EOPNOTSUPP};
  return {};
}

// `fill` is a host call that takes a buffer, or tells its size.
Result<std::string> fetch(FunctionRef<ssize_t(char*, size_t)> fill) {
  const ssize_t wanted = fill(nullptr, 0);
  TRY(checked(wanted));
  // It may have grown since.
  std::string text(wanted == 0 ? 0 : XATTR_SIZE_MAX, '\0');
  const ssize_t size = wanted == 0 ? 0 : fill(text.data(), text.size());
  TRY(checked(size));
  text.resize(static_cast<size_t>(size));
  return text;
}

}  // namespace

Result<UniqueFd> Server::open_for_xattrs(const Found& found) const {
  const uint32_t type = found.file.status.type();
  if ((type != S_IFREG && type != S_IFDIR) || TRY(found.tree->is_sealed(found.file)))
    return Errno{EOPNOTSUPP};
  return reopener_.open(found.file.fd(), O_RDONLY);
}

Result<std::string> Server::handle(const GetXattr& request) {
  TRY(check_xattr_name(request.name));
  const UniqueFd file = TRY(open_for_xattrs(TRY(find(request.file, Access::kRead))));
  return fetch([&](char* into, size_t size) {
    return fgetxattr(file.get(), request.name.c_str(), into, size);
  });
}

Result<std::vector<std::string>> Server::handle(const ListXattrs& request) {
  const UniqueFd file = TRY(open_for_xattrs(TRY(find(request.file, Access::kRead))));
  const std::string all =
      TRY(fetch([&](char* into, size_t size) { return flistxattr(file.get(), into, size); }));
  std::vector<std::string> names;
  for (std::string_view rest = all; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find('\0'));
    if (name.starts_with(kXattrPrefix)) names.emplace_back(name);
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  return names;
}

Result<Status> Server::handle(const SetXattr& request) {
  TRY(check_xattr_name(request.name));
  if ((request.flags & ~uint32_t{XATTR_CREATE | XATTR_REPLACE}) != 0) return Errno{EINVAL};
  const Found found = TRY(find(request.file, Access::kWrite));
  const Standing known = standing(request.file, found);
  TRY(guard_.admit(known, Operation::kAttributes));
  const UniqueFd file = TRY(open_for_xattrs(found));
  const char* name = request.name.c_str();
  const auto& value = request.value;
  TRY(checked(value ? fsetxattr(file.get(), name, value->data(), value->size(),
                                static_cast<int>(request.flags))
                    : fremovexattr(file.get(), name)));
  guard_.note_done(*found.tree, Operation::kAttributes, known.path);
  return current_status(found.file);
}

}  // namespace cordon::gofer
