#include "tools/cordon/cli/host_view.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <memory>

#include "platform/base/host_io.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

constexpr size_t kMaxSymlinks = 40;

// Puts the names in `path` on a stack, with the first on top.
void push_names(std::vector<std::string>& stack, std::string_view path) {
  const auto names = split(path, '/');
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    if (!name->empty() && *name != ".") stack.emplace_back(*name);
  }
}

Result<FileFacts> facts_of(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return Errno::last();
  return FileFacts{.mode = status.st_mode, .owner = status.st_uid};
}

}  // namespace

Caller Caller::current() {
  Caller caller{.uid = geteuid(), .gid = getegid()};
  caller.groups.resize(static_cast<size_t>(std::max(getgroups(0, nullptr), 0)));
  const int count = getgroups(static_cast<int>(caller.groups.size()), caller.groups.data());
  caller.groups.resize(static_cast<size_t>(std::max(count, 0)));

  std::array<char, PATH_MAX> directory{};
  if (getcwd(directory.data(), directory.size()) != nullptr) caller.directory = directory.data();

  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    caller.environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return caller;
}

std::string Caller::variable(std::string_view name) const {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

Result<Resolved> HostView::resolve(std::string_view path, std::string_view root) const {
  if (path.empty() || (!path.starts_with('/') && caller_.directory.empty())) return Errno{ENOENT};
  std::vector<std::string> pending;
  push_names(pending, join_path(caller_.directory, path));

  Resolved result{.path = std::string(root)};
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == "..") {
      if (result.path != root) result.path = parent_path(result.path);
      continue;
    }
    std::string next = join_path(result.path, name);
    if (!TRY(examine(next)).is_symlink()) {
      result.path = std::move(next);
      continue;
    }
    if (result.followed.size() == kMaxSymlinks) return Errno{ELOOP};
    std::string target = TRY(read_link(next));
    if (target.starts_with('/')) result.path = root;
    push_names(pending, target);
    result.followed.push_back({std::move(next), std::move(target)});
  }
  result.facts = TRY(examine(result.path));
  return result;
}

std::string HostView::text_of(std::string_view path, std::string_view root) const {
  const auto file = resolve(path, root);
  if (!file.ok() || !file->facts.is_regular()) return "";
  return read(file->path, kMaxTextSize).value_or("");
}

Result<FileFacts> RealHost::examine(const std::string& path) const {
  auto known = examined_.find(path);
  if (known == examined_.end()) known = examined_.emplace(path, facts_of(path)).first;
  return known->second;
}

Result<std::string> RealHost::read_link(const std::string& path) const {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return Errno::last();
  return std::string(target.data(), static_cast<size_t>(size));
}

Result<std::vector<std::string>> RealHost::list(const std::string& path) const {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return Errno::last();
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0) return Errno::last();
    if (entry == nullptr) return names;
    const std::string_view name = std::data(entry->d_name);
    if (name != "." && name != "..") names.emplace_back(name);
  }
}

Result<std::string> RealHost::read(const std::string& path, size_t limit) const {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file.valid()) return Errno::last();
  std::string text;
  std::array<std::byte, 4096> buffer{};
  while (text.size() < limit) {
    const auto room = std::span(buffer).first(std::min(buffer.size(), limit - text.size()));
    const size_t size = TRY(host::read(file.get(), room));
    if (size == 0) break;
    text += as_text(room.first(size));
  }
  return text;
}

std::string scratch_directory() {
  for (const char* path : {static_cast<const char*>(getenv("TMPDIR")), "/var/tmp", "/tmp"}) {
    if (path == nullptr || *path != '/') continue;
    struct statfs usage {};
    if (access((std::string(path) + "/").c_str(), W_OK | X_OK) == 0 && statfs(path, &usage) == 0 &&
        usage.f_type != TMPFS_MAGIC && usage.f_type != RAMFS_MAGIC) {
      return path;
    }
  }
  return "";
}

}  // namespace cordon::cli
