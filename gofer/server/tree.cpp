#include "gofer/server/tree.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>

namespace cordon::gofer {
namespace {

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

Outcome<Rule> rule_to_conceal(const std::string& path) {
  Rule rule{Rule::Effect::kConceal};
  for (size_t start = 0; start <= path.size();) {
    const std::string name = path.substr(start, path.find('/', start) - start);
    if (!check_name(name).ok()) {
      return Failure{"cannot hide '" + path + "': it is not a plain relative path"};
    }
    rule.names.push_back(literal_pattern(name));
    start += name.size() + 1;
  }
  return rule;
}

bool is_among(const std::vector<HostFile>& files, const Status& file) {
  return std::any_of(files.begin(), files.end(),
                     [&](const HostFile& known) { return known.status.identity == file.identity; });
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

Result<void> check_names(Names names) {
  if (names.size() > kMaxDepth) return Errno{ENAMETOOLONG};
  for (const std::string& name : names) TRY(check_name(name));
  return {};
}

Outcome<Tree> Tree::open(const Export& description, UniqueFd root) {
  const std::string what = "cannot mount " + description.path;
  const auto complete = std::make_shared<Export>(description);
  for (const std::string& path : description.hidden) {
    complete->rules.push_back(TRY(rule_to_conceal(path)));
  }
  Tree tree(TRY(HostFile::of(std::move(root)).context(what)), complete);
  if (const uint32_t type = tree.root_.status.type(); type != S_IFDIR && type != S_IFREG) {
    return Failure{what + ": a sandbox is given only directories and regular files"};
  }
  if (TRY(is_kernel_interface(tree.root_.fd()).context(what))) {
    return Failure{what + ": it is an interface of the host's kernel; mount a copy of it"};
  }
  if (description.public_only && description.writable) {
    return Failure{what + ": a mount that shows only public files cannot be writable"};
  }
  for (const std::string& path : description.hidden) {
    auto present = locate_through_links(tree.root_.fd(), path);
    if (!present.ok()) continue;
    tree.hidden_files_.push_back(TRY(HostFile::of(present.take()).context("cannot hide " + path)));
  }
  for (const Rule& rule : description.rules) tree.follow_links_of(rule);
  return tree;
}

// If the rule spells out a file that has other names, it covers those too.
void Tree::follow_links_of(const Rule& rule) {
  Names names = rule.names;
  if (!names.empty() && names.front() == Rule::kAnyDepth) names = names.subspan(1);
  if (names.empty() || std::ranges::any_of(names, has_wildcards) || !check_names(names).ok())
    return;
  auto descriptor = descend(root_.fd(), names);
  if (!descriptor.ok()) return;
  const Result<HostFile> file = HostFile::of(descriptor.take());
  if (!file.ok() || file->status.type() != S_IFREG || file->status.links == 1) return;
  if (spot(names).is_hidden(S_IFREG)) hidden_files_.push_back(*file);
  if (spot(names).is_protected(S_IFREG)) protected_files_.push_back(*file);
}

Result<HostFile> Tree::find(Names names) const {
  if (names.empty()) return HostFile::of(root_.descriptor);
  TRY(check_names(names));
  Spot here = top_;
  for (const std::string& name : names.first(names.size() - 1)) {
    here = here.child(name);
    if (here.is_hidden(S_IFDIR)) return Errno{ENOENT};
  }
  if (hides_by_status()) TRY(check_ancestors(names));

  auto descriptor = descend(root_.fd(), names);
  // The file left the export during the walk.
  if (descriptor.failed_with(EXDEV)) return Errno{ENOENT};
  // The error would tell a hidden file from a missing one.
  if (descriptor.failed_with(ENOTDIR)) TRY(check_ancestors(names));
  HostFile file = TRY(HostFile::of(TRY(descriptor)));
  if (hides(here.child(names.back()), file.status)) return Errno{ENOENT};
  return file;
}

bool Tree::has_entry(Names names, const std::string& name) const {
  if (names.empty()) return status_at(root_.fd(), name).ok();
  const auto directory = descend(root_.fd(), names);
  return directory.ok() && status_at(directory->get(), name).ok();
}

Result<void> Tree::check_ancestors(Names names) const {
  UniqueFd ancestor;
  Spot here = top_;
  for (const std::string& name : names.first(names.size() - 1)) {
    ancestor = TRY(open_beneath(ancestor.valid() ? ancestor.get() : root_.fd(), name, O_PATH));
    here = here.child(name);
    if (hides(here, TRY(status_at(ancestor.get())))) return Errno{ENOENT};
  }
  return {};
}

bool Tree::hides(const Spot& spot, const Status& file) const {
  const uint32_t access = file.type() == S_IFDIR ? S_IXOTH : S_IROTH;
  if (description_->public_only && (file.mode & access) == 0 && !spot.is_shown(file.type())) {
    return true;
  }
  return spot.is_hidden(file.type()) || is_among(hidden_files_, file);
}

bool Tree::may_list(const Spot& spot, const Status& directory) const {
  return !description_->public_only || (directory.mode & S_IROTH) != 0 || spot.is_shown(S_IFDIR);
}

bool Tree::has_protected_paths() const {
  return top_.may_hold(Rule::Effect::kProtect) || top_.is_protected(S_IFREG);
}

bool Tree::protects(const Status& file) const { return is_among(protected_files_, file); }

Result<bool> Tree::is_sealed(const HostFile& file) const {
  if (file.status.identity.device == root_.status.identity.device) return false;
  return is_kernel_interface(file.fd());
}

}  // namespace cordon::gofer
