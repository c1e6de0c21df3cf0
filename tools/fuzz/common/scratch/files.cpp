#include "tools/fuzz/common/scratch/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "platform/base/ascii.h"
#include "platform/base/check.h"

namespace cordon::fuzz {
namespace {

bool is_plain(const std::string& name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= NAME_MAX &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

UniqueFd enter(int parent, const std::string& name) {
  return UniqueFd(openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

struct stat status_of(int directory, const std::string& name) {
  struct stat status {};
  fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status;
}

// Whether its owner had been shut out of the directory.
bool unlock(int parent, const std::string& name, mode_t mode) {
  return (mode & S_IRWXU) != S_IRWXU && fchmodat(parent, name.c_str(), S_IRWXU, 0) == 0;
}

std::optional<std::string> text_of(int directory, const std::string& name, mode_t mode) {
  if (S_ISLNK(mode)) {
    std::array<char, PATH_MAX> target;
    const ssize_t size = readlinkat(directory, name.c_str(), target.data(), target.size());
    CHECK(size >= 0);
    return std::string(target.data(), static_cast<size_t>(size));
  }
  if (!S_ISREG(mode)) return std::nullopt;
  const UniqueFd file(openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  return file.valid() ? std::optional(head_of(file.get())) : std::nullopt;
}

void survey(int parent, const std::string& name, mode_t mode, const std::string& prefix,
            Snapshot& snapshot) {
  const bool was_locked = unlock(parent, name, mode);
  const UniqueFd directory = enter(parent, name);
  for (const std::string& entry : list_directory(directory.get())) {
    const struct stat status = status_of(directory.get(), entry);
    const bool is_directory = S_ISDIR(status.st_mode);
    snapshot[prefix + entry] = {status.st_mode, status.st_ino, is_directory ? 0 : status.st_size,
                                text_of(directory.get(), entry, status.st_mode)};
    if (is_directory)
      survey(directory.get(), entry, status.st_mode, prefix + entry + "/", snapshot);
  }
  if (was_locked) fchmodat(parent, name.c_str(), mode & ALLPERMS, 0);
}

}  // namespace

Path path_from(std::string_view text) {
  const auto names = split(text, '/');
  return {names.begin(), names.end()};
}

UniqueFd provide_parent(int top, const Path& path) {
  if (path.empty() || !std::ranges::all_of(path, is_plain)) return {};
  UniqueFd directory;
  for (size_t depth = 0; depth + 1 < path.size(); ++depth) {
    const int parent = depth == 0 ? top : directory.get();
    UniqueFd next = enter(parent, path[depth]);
    if (!next.valid() && mkdirat(parent, path[depth].c_str(), 0755) == 0)
      next = enter(parent, path[depth]);
    directory = std::move(next);
  }
  return path.size() == 1 ? enter(top, ".") : std::move(directory);
}

bool plant(int top, const Path& path, mode_t mode, const std::string& text) {
  const UniqueFd parent = provide_parent(top, path);
  if (!parent.valid()) return false;
  const char* name = path.back().c_str();
  const mode_t permissions = mode & ALLPERMS;
  const bool has_directory = unlinkat(parent.get(), name, 0) != 0 && errno == EISDIR;
  switch (mode & S_IFMT) {
    case S_IFDIR:
      return (has_directory || mkdirat(parent.get(), name, permissions) == 0) &&
             fchmodat(parent.get(), name, permissions, 0) == 0;
    case S_IFLNK: return symlinkat(text.c_str(), parent.get(), name) == 0;
    case S_IFIFO:
    case S_IFSOCK: return mknodat(parent.get(), name, mode, 0) == 0;
    case S_IFREG: {
      const UniqueFd file(
          openat(parent.get(), name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
      // A write takes the set-id bits away.
      return write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
             ((mode & (S_ISUID | S_ISGID)) == 0 || fchmod(file.get(), permissions) == 0);
    }
    default: return false;
  }
}

std::vector<std::string> list_directory(int directory) {
  std::vector<std::string> names;
  const UniqueFd cursor(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // The last record may be shorter than a dirent64, so there is room to spare.
  constexpr size_t kRoom = 4096;
  alignas(dirent64) std::array<char, kRoom + sizeof(dirent64)> buffer;
  for (ssize_t size = 0; (size = getdents64(cursor.get(), buffer.data(), kRoom)) > 0;) {
    for (size_t at = 0; at < static_cast<size_t>(size);) {
      const auto& record = *reinterpret_cast<const dirent64*>(&buffer[at]);
      if (is_plain(record.d_name)) names.emplace_back(record.d_name);
      at += record.d_reclen;
    }
  }
  return names;
}

void remove_entry(int directory, const std::string& name) {
  if (unlinkat(directory, name.c_str(), 0) == 0 || errno != EISDIR) return;
  unlock(directory, name, status_of(directory, name).st_mode);
  remove_contents(enter(directory, name).get());
  CHECK(unlinkat(directory, name.c_str(), AT_REMOVEDIR) == 0);
}

void remove_contents(int directory) {
  for (const std::string& name : list_directory(directory)) remove_entry(directory, name);
}

std::string head_of(int file) {
  static std::array<char, 65536> buffer;
  const ssize_t size = pread(file, buffer.data(), buffer.size(), 0);
  CHECK(size >= 0);
  return {buffer.data(), static_cast<size_t>(size)};
}

Snapshot take_snapshot(int parent, const std::string& directory) {
  Snapshot snapshot;
  const mode_t mode = status_of(parent, directory).st_mode;
  if (S_ISDIR(mode)) survey(parent, directory, mode, "", snapshot);
  return snapshot;
}

}  // namespace cordon::fuzz
