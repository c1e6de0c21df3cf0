#include "tools/fuzz/targets/layer/world.h"

#include <fcntl.h>

#include "platform/base/ascii.h"
#include "tools/fuzz/common/scratch/files.h"

namespace cordon::fuzz {
namespace {

using gofer::Rule;

constexpr const char* kSecret = "\375secret\375\n";
constexpr mode_t kFile = S_IFREG | 0644;

struct Planned {
  const char* path;
  const char* text = "text\n";
  mode_t mode = kFile;
};

constexpr auto kPlan = std::to_array<Planned>({
    {"outside/file", kSecret},
    {"outside/one"},
    {"outside/git/HEAD"},
    {"workspace/file", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n"},
    {"workspace/setuid", "text\n", S_IFREG | 04755},
    {"workspace/fifo", "", S_IFIFO | 0644},
    {"workspace/out", "../outside", S_IFLNK},
    {"workspace/dir/file"},
    {"workspace/dir/link", "file", S_IFLNK},
    {"workspace/dir/.env", kSecret},
    {"workspace/dir/sub/file"},
    {"workspace/.ssh/key", kSecret},
    {"workspace/cargo/credentials", kSecret},
    {"workspace/deploy/plan"},
    {"workspace/build/a.lock"},
    {"workspace/.gitignore", "build/\n/a/*\n!keep\n"},
    {"workspace/.git/HEAD"},
    {"workspace/.git/config"},
    {"workspace/.git/objects/ab/cd"},
});

std::string enclosed(const std::string& path) { return "/" + lower_case(path) + "/"; }

bool has(const std::string& path, std::string_view part) {
  return enclosed(path).find(part) != std::string::npos;
}

std::string big_endian(size_t number, size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

// Seven bits a byte, highest first, and each but the last one less than it says.
std::string varying(size_t number) {
  std::string bytes(1, static_cast<char>(number & 0x7f));
  while ((number >>= 7) != 0) bytes.insert(0, 1, static_cast<char>(0x80 | (--number & 0x7f)));
  return bytes;
}

}  // namespace

void plant_host(int scratch) {
  for (const auto& [path, text, mode] : kPlan) CHECK(plant(scratch, path_from(path), mode, text));
  CHECK(plant(scratch, {kWorkspace, ".git", "index"}, kFile,
              make_index(2, false, {"build/a.lock", "dir/.env", "file"})));
  CHECK(linkat(scratch, "workspace/dir/file", scratch, "workspace/twin", 0) == 0);
}

std::vector<layer::StoredTree> stored_trees(const std::string& top) {
  using enum Rule::Effect;
  const std::string workspace = top + "/" + kWorkspace;
  return {{.target = workspace,
           .source = workspace,
           .hidden = {"cargo/credentials"},
           .rules = {{kHide, {"**", ".ssh"}},
                     {kHide, {"**", ".env"}, Rule::Scope::kRegularFiles},
                     {kProtect, {"deploy"}},
                     {kProtect, {"**", "*.lock"}}},
           .prepared = {"mnt/point"}},
          {.target = top + "/home"},
          {.target = top + "/one", .source = top + "/outside/one", .public_only = true},
          {.target = top + "/git", .source = top + "/outside/git", .is_git_directory = true}};
}

bool is_hidden_path(const std::string& path, mode_t mode) {
  return has(path, "/.ssh/") || enclosed(path).starts_with("/cargo/credentials/") ||
         (S_ISREG(mode) && enclosed(path).ends_with("/.env/"));
}

bool is_protected_path(const std::string& path) {
  return enclosed(path).starts_with("/deploy/") || has(path, ".lock/");
}

bool is_git_control_path(const std::string& path) {
  return has(path, "/.git/hooks/") || enclosed(path).ends_with("/.git/config/");
}

bool tells_secret(std::string_view text) { return text.find(kSecret) != std::string_view::npos; }

std::string without_secret(std::string text) {
  std::ranges::replace(text, kSecret[0], '?');
  return text;
}

std::string make_index(uint32_t version, bool has_long_ids, const std::vector<std::string>& paths) {
  constexpr size_t kHasMoreFlags = 0x4000;
  std::string index = "DIRC" + big_endian(version, 4) + big_endian(paths.size(), 4);
  std::string_view last;
  for (const std::string& path : paths) {
    std::string entry = std::string(24, '\0') + big_endian(kFile, 4) + std::string(12, '\0') +
                        std::string(has_long_ids ? 32 : 20, '\xaf');
    const size_t length = std::min<size_t>(path.size(), 0xfff);
    entry += version == 3 ? big_endian((kHasMoreFlags | length) << 16, 4) : big_endian(length, 2);
    if (version == 4) {
      const auto shared = static_cast<size_t>(std::ranges::mismatch(last, path).in1 - last.begin());
      entry += varying(last.size() - shared) + path.substr(shared) + '\0';
    } else {
      entry += path;
      entry.append(8 - entry.size() % 8, '\0');
    }
    index += entry;
    last = path;
  }
  return index;
}

}  // namespace cordon::fuzz
