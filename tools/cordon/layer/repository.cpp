#include "tools/cordon/layer/repository.h"

#include <algorithm>

#include "tools/cordon/layer/git_index.h"

namespace cordon::layer {
namespace {

constexpr uint64_t kMaxIndexSize = 64 * kMiB;
constexpr uint64_t kMaxDigestedSize = kMiB;

std::string contents_of(const Result<UniqueFd>& index) {
  return index.ok() ? read_all(index->get(), kMaxIndexSize).value_or("") : "";
}

// FNV-1a. Layers store its results.
struct Digest {
  void add(std::string_view bytes) {
    for (const char byte : bytes) value = (value ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  uint64_t value = 0xcbf29ce484222325;
};

}  // namespace

std::optional<std::string> git_directory_of(const View& view, const std::string& path) {
  if (view.description().is_git_directory) return "";
  const size_t start = ("/" + path).find("/.git/");
  if (start == std::string::npos) return std::nullopt;
  return path.substr(0, start) + ".git";
}

bool is_index(const View& view, const std::string& path) {
  return name_of(path) == "index" && git_directory_of(view, path);
}

bool is_git_object(const View& view, const std::string& path) {
  if (!git_directory_of(view, path)) return false;
  const size_t start = ("/" + path + "/").find("/objects/");
  if (start == std::string::npos || is_at_or_below(path.substr(start), "objects/info"))
    return false;
  // A remote has a HEAD too, and may have a branch of that name.
  const std::string above = path.substr(0, start);
  return above.find("refs/") == std::string::npos &&
         view.find(names_of(above + "HEAD")).value_or({}).has_value();
}

std::set<std::string> tracked_paths(const View& view) {
  std::set<std::string> paths;
  read_index(contents_of(view.open_on_host(kIndexPath)),
             [&](const IndexEntry& entry) { paths.emplace(entry.path); });
  return paths;
}

bool forgets_hidden_file(const View& view, const File& index) {
  std::set<std::string> dropped = tracked_paths(view);
  read_index(contents_of(view.open_contents(index)),
             [&](const IndexEntry& entry) { dropped.erase(std::string(entry.path)); });
  return std::ranges::any_of(
      dropped, [&](const std::string& path) { return view.on_host(path).value_or({}).is_hidden; });
}

uint64_t digest_of(const View& view, const std::string& path, const Result<UniqueFd>& file) {
  Digest digest;
  if (is_index(view, path)) {
    const bool is_read = read_index(contents_of(file), [&](const IndexEntry& entry) {
      for (const std::string_view part : {entry.mode, entry.object, entry.path}) digest.add(part);
    });
    return is_read ? digest.value : 0;
  }
  const Result<std::string> text =
      file.ok() ? read_all(file->get(), kMaxDigestedSize) : file.error();
  if (!text.ok()) return 0;
  digest.add(*text);
  return digest.value;
}

}  // namespace cordon::layer
