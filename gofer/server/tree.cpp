#include "gofer/server/tree.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>

namespace cordon::gofer {
namespace {

// Whether `path` starts with `directory` and then `name`.
bool passes_through(Names path, Names directory, std::string_view name) {
  return path.size() > directory.size() && path[directory.size()] == name &&
         std::equal(directory.begin(), directory.end(), path.begin());
}

// Takes all of a path in one host call if it fits, for at the end of each call the host checks that
// the file is still beneath the starting point.
Result<UniqueFd> descend(int root, Names names) {
  UniqueFd reached;
  while (!names.empty()) {
    std::string path = names.front();
    for (names = names.subspan(1); !names.empty() && path.size() + 1 + names[0].size() < PATH_MAX;
         names = names.subspan(1)) {
      path.append("/").append(names.front());
    }
    reached = TRY(open_beneath(reached.valid() ? reached.get() : root, path, O_PATH));
  }
  return reached;
}

}  // namespace

Result<void> check_name(std::string_view name) {
  if (name.size() > kMaxNameLength) return Errno{ENAMETOOLONG};
  if (name.empty() || name == "." || name == ".." || name.find('/') != name.npos ||
      name.find('\0') != name.npos) {
    return Errno{EINVAL};
  }
  return {};
}

Outcome<Tree> Tree::open(const Export& description, UniqueFd root) {
  const std::string what = "cannot mount " + description.path;
  Tree tree(TRY(HostFile::of(std::move(root)).context(what)), description);
  if (const uint32_t type = tree.root_.status.type(); type != S_IFDIR && type != S_IFREG) {
    return Failure{what + ": a sandbox is given only directories and regular files"};
  }
  if (TRY(is_kernel_interface(tree.root_.fd()).context(what))) {
    return Failure{what + ": it is an interface of the host's kernel; mount a copy of it"};
  }
  if (description.public_only && description.writable) {
    return Failure{what + ": a mount that shows only public files cannot be writable"};
  }
  for (const std::string& path : description.hidden) TRY(tree.hide(path));
  return tree;
}

Outcome<void> Tree::hide(const std::string& path) {
  std::vector<std::string>& names = hidden_paths_.emplace_back();
  for (size_t start = 0; start <= path.size(); start += names.back().size() + 1) {
    names.push_back(path.substr(start, path.find('/', start) - start));
    if (!check_name(names.back()).ok()) {
      return Failure{"cannot hide '" + path + "': it is not a plain relative path"};
    }
  }
  if (auto present = locate_through_links(root_.fd(), path); present.ok()) {
    hidden_files_.push_back(TRY(HostFile::of(present.take()).context("cannot hide " + path)));
  }
  return {};
}

Result<HostFile> Tree::find(Names names) const {
  if (names.empty()) return HostFile::of(root_.descriptor);
  if (names.size() > kMaxDepth) return Errno{ENAMETOOLONG};
  for (const std::string& name : names) TRY(check_name(name));
  for (size_t depth = 0; depth < names.size(); ++depth) {
    if (hides(names.first(depth), names[depth])) return Errno{ENOENT};
  }
  if (hides_by_status()) TRY(check_ancestors(names));

  auto descriptor = descend(root_.fd(), names);
  // The file left the export during the walk.
  if (descriptor.failed_with(EXDEV)) return Errno{ENOENT};
  HostFile file = TRY(HostFile::of(TRY(descriptor)));
  if (hides(file.status)) return Errno{ENOENT};
  return file;
}

Result<void> Tree::check_ancestors(Names names) const {
  UniqueFd ancestor;
  for (const std::string& name : names.first(names.size() - 1)) {
    ancestor = TRY(open_beneath(ancestor.valid() ? ancestor.get() : root_.fd(), name, O_PATH));
    if (hides(TRY(status_at(ancestor.get())))) return Errno{ENOENT};
  }
  return {};
}

bool Tree::hides(Names directory, std::string_view name) const {
  return std::any_of(hidden_paths_.begin(), hidden_paths_.end(), [&](Names path) {
    return path.size() == directory.size() + 1 && passes_through(path, directory, name);
  });
}

bool Tree::hides_below(Names directory, std::string_view name) const {
  return std::any_of(hidden_paths_.begin(), hidden_paths_.end(), [&](Names path) {
    return path.size() > directory.size() + 1 && passes_through(path, directory, name);
  });
}

bool Tree::hides(const Status& file) const {
  if (public_only_ && (file.mode & (file.type() == S_IFDIR ? S_IXOTH : S_IROTH)) == 0) return true;
  return std::any_of(hidden_files_.begin(), hidden_files_.end(), [&](const HostFile& hidden) {
    return hidden.status.identity == file.identity;
  });
}

bool Tree::may_list(const Status& directory) const {
  return !public_only_ || (directory.mode & S_IROTH) != 0;
}

Result<bool> Tree::is_sealed(const HostFile& file) const {
  if (file.status.identity.device == root_.status.identity.device) return false;
  return is_kernel_interface(file.fd());
}

}  // namespace cordon::gofer
