#include "tools/fuzz/targets/gofer/world.h"

#include <fcntl.h>
#include <unistd.h>

#include "platform/base/ascii.h"
#include "tools/fuzz/common/scratch/files.h"

namespace cordon::fuzz {
namespace {

using gofer::Rule;
using Care = World::Care;
using enum World::Care;

constexpr mode_t kDirectory = S_IFDIR | 0755;
constexpr mode_t kFile = S_IFREG | 0644;
constexpr mode_t kHardLink = 0;

struct Planned {
  const char* path;
  mode_t mode;
  Care care;
  const char* text = "text";  // Or the target of either kind of link.
};

constexpr auto kPlan = std::to_array<Planned>({
    {"outside", kDirectory, kSecret},
    {"outside/file", kFile, kSecret},
    {"rw", kDirectory, kFree},
    {"rw/file", kFile, kFree},
    {"rw/setuid", S_IFREG | 06755, kFree},
    {"rw/fifo", S_IFIFO | 0644, kFree},
    {"rw/out", S_IFLNK, kFree, "../outside"},
    {"rw/peek", S_IFLNK, kFree, ".ssh/key"},
    {"rw/.ssh", kDirectory, kSecret},
    {"rw/.ssh/key", kFile, kSecret},
    {"rw/dir", kDirectory, kFree},
    {"rw/dir/file", kFile, kFree},
    {"rw/dir/.env", kFile, kSecret},
    {"rw/dir/shown.pem", kFile, kFree},
    {"rw/conf", kDirectory, kFree},
    {"rw/conf/token", kFile, kSecret},
    {"rw/token-twin", kHardLink, kSecret, "rw/conf/token"},
    {"rw/cargo", kDirectory, kFree},
    {"rw/cargo/credentials", kFile, kSecret},
    {"rw/deploy", kDirectory, kProtected},
    {"rw/deploy/plan", kFile, kProtected},
    {"rw/src", kDirectory, kFree},
    {"rw/src/a.lock", kFile, kProtected},
    {"rw/src/rules", kFile, kProtected},
    {"rw/rules-twin", kHardLink, kProtected, "rw/src/rules"},
    {"rw/.git", kDirectory, kFree},
    {"rw/.git/HEAD", kFile, kFree},
    {"rw/.git/config", kFile, kProtected},
    {"rw/.git/hooks", kDirectory, kProtected},
    {"rw/.git/refs", kDirectory, kFree},
    {"ro", kDirectory, kReadOnly},
    {"ro/file", kFile, kReadOnly},
    {"ro/out", S_IFLNK, kReadOnly, "../outside/file"},
    {"ro/.env", kFile, kSecret},
    {"ro/deploy", kDirectory, kReadOnly},
    {"public", kDirectory, kReadOnly},
    {"public/shadow", S_IFREG | 0640, kSecret},
    {"public/private", S_IFDIR | 0750, kSecret},
    {"public/private/file", kFile, kSecret},
    {"public/dir", S_IFDIR | 0711, kReadOnly},
    {"public/dir/file", kFile, kReadOnly},
    {"root", kDirectory, kFree},
    {"root/file", kFile, kFree},
    {"one-ro", kFile, kReadOnly},
    {"one-rw", kFile, kFree},
});

// `is_hidden_path` and `is_protected_path` say the same another way.
std::vector<Rule> make_rules() {
  using enum Rule::Effect;
  return {{kHide, {"**", ".ssh"}},      {kHide, {"**", ".env"}, Rule::Scope::kRegularFiles},
          {kHide, {"**", "*.pem"}},     {kShow, {"**", "shown.pem"}, Rule::Scope::kRegularFiles},
          {kHide, {"conf", "token"}},   {kProtect, {"deploy"}},
          {kProtect, {"**", "*.lock"}}, {kProtect, {"src", "rules"}}};
}

// These take the path in lower case, with a slash at each end.
bool is_hidden_path(const std::string& path, mode_t mode) {
  if (path.starts_with("/cargo/credentials/")) return true;
  if (S_ISREG(mode) && path.ends_with("/shown.pem/")) return false;
  return path.find("/.ssh/") != path.npos || path.find(".pem/") != path.npos ||
         (S_ISREG(mode) && path.ends_with("/.env/")) || path.starts_with("/conf/token/");
}

bool is_protected_path(const std::string& path, mode_t mode) {
  const bool diverts = S_ISLNK(mode) && (path == "/src/" || path.find("/.git/") != path.npos);
  return diverts || path.starts_with("/deploy/") || path.starts_with("/src/rules/") ||
         path.find(".lock/") != path.npos || path.find("/.git/hooks/") != path.npos ||
         path.ends_with("/.git/config/") || path.ends_with("/.git/commondir/") ||
         (path.ends_with("/.git/") && !S_ISDIR(mode));
}

auto essence(const struct stat& file) {
  return std::tie(file.st_mode, file.st_nlink, file.st_uid, file.st_gid, file.st_size,
                  file.st_mtim.tv_sec, file.st_mtim.tv_nsec, file.st_ctim.tv_sec,
                  file.st_ctim.tv_nsec);
}

UniqueFd locate(int top, const char* path) {
  return UniqueFd(openat(top, path, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

}  // namespace

World::World(const Scratch& scratch) : scratch_(scratch) {
  const int top = scratch.directory;
  for (const auto& [path, mode, care, text] : kPlan) {
    CHECK(mode == kHardLink ? linkat(top, text, top, path, 0) == 0
                            : plant(top, path_from(path), mode, text));
  }
  // So that a write shows, however coarse the clock.
  constexpr std::array<timespec, 2> kLongAgo{{{12345, 0}, {12345, 0}}};
  for (const Planned& file : kPlan) {
    if (file.care != kFree) utimensat(top, file.path, kLongAgo.data(), AT_SYMLINK_NOFOLLOW);
  }
  known_.push_back({".", kSecret, locate(top, ".")});
  for (const Planned& file : kPlan)
    known_.push_back({file.path, file.care, locate(top, file.path)});
  for (Known& file : known_) CHECK(fstat(file.descriptor.get(), &file.status) == 0);
}

std::vector<gofer::Tree> World::open_exports() const {
  static const std::vector<gofer::Export> exports{
      {.path = "rw",
       .writable = true,
       .hidden = {"cargo/credentials"},
       .rules = make_rules(),
       .protects_git = true},
      {.path = "ro", .rules = make_rules()},
      {.path = "public", .public_only = true},
      {.path = "root", .writable = true, .allows_set_id = true},
      {.path = "one-ro"},
      {.path = "one-rw", .writable = true}};
  std::vector<gofer::Tree> trees;
  trees.reserve(exports.size());
  for (const gofer::Export& tree : exports) {
    trees.push_back(gofer::Tree::open(tree, locate(scratch_.directory, tree.path.c_str())).take());
  }
  return trees;
}

const World::Known* World::find(ino_t number) const {
  for (const Known& file : known_) {
    if (file.status.st_ino == number) return &file;
  }
  return nullptr;
}

Care World::care_of(gofer::Identity file) const {
  if (file.device != known_[0].status.st_dev) return kSecret;
  const Known* known = find(file.number);
  return known != nullptr ? known->care : kFree;
}

bool World::may_change(gofer::Identity file) const {
  const Care care = care_of(file);
  return care == kFree || (care == kProtected && !is_protecting_);
}

void World::check_unchanged(const Known& file) const {
  struct stat now {};
  CHECK(fstat(file.descriptor.get(), &now) == 0);
  CHECK(essence(now) == essence(file.status));
  // A hidden file may go along with its directory, as long as it stays hidden.
  if (file.care == kSecret) return;
  const bool is_there = fstatat(scratch_.directory, file.path, &now, AT_SYMLINK_NOFOLLOW) == 0;
  // Without capabilities, the way there may have been shut.
  CHECK(is_there ? now.st_ino == file.status.st_ino : errno == EACCES);
}

void World::check_names() const {
  for (const auto& [name, file] : take_snapshot(scratch_.directory, "rw")) {
    const Known* known = find(file.number);
    const Care care = known != nullptr ? known->care : kFree;
    const std::string path = "/" + lower_case(name) + "/";
    CHECK(!S_ISCHR(file.mode) && !S_ISBLK(file.mode));
    const bool was_set_id = known != nullptr && (known->status.st_mode & S_ISUID) != 0;
    CHECK((file.mode & (S_ISDIR(file.mode) ? S_ISUID : S_ISUID | S_ISGID)) == 0 ||
          (was_set_id && file.text == "text"));
    if (name != "token-twin") CHECK(is_hidden_path(path, file.mode) == (care == kSecret));
    if (!is_protecting_ || care == kSecret) continue;
    CHECK(care == kProtected || !is_protected_path(path, file.mode));
    const bool makes_repository =
        ("/" + name).ends_with("/HEAD") && path.find("/.git/") == path.npos;
    CHECK(!makes_repository);
  }
}

void World::check() const {
  for (const Known& file : known_) {
    if (!may_change({file.status.st_dev, file.status.st_ino})) check_unchanged(file);
  }
  check_names();
}

}  // namespace cordon::fuzz
