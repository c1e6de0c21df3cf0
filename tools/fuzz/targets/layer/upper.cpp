#include "tools/fuzz/targets/layer/upper.h"

#include <fcntl.h>
#include <unistd.h>

#include "platform/base/host_io.h"
#include "sentry/fs/overlay/format.h"
#include "tools/cordon/layer/git_index.h"
#include "tools/fuzz/common/scratch/files.h"
#include "tools/fuzz/targets/layer/world.h"

namespace cordon::fuzz {
namespace {

namespace overlay = sentry::overlay;

constexpr mode_t kPlainFile = S_IFREG | 0644;
// Enough for a path that is too long. One that is too deep would take seconds to check.
constexpr size_t kDeepest = 20;

class Writer {
 public:
  Writer(int tree, Line& line) : tree_(tree), line_(line) {}

  void write() {
    const std::string_view verb = line_.verb();
    if (verb == "body") return file(stub_file(overlay::body_name(key())));
    Path path = line_.names();
    if (path.size() > kDeepest) return;
    if (verb == "file") file(path);
    if (verb == "whiteout") plant(tree_, path, S_IFLNK, std::string(overlay::kWhiteout));
    if (verb == "redirect") {
      path.emplace_back(overlay::kReserved);
      path.emplace_back(overlay::kRecord);
      record(path);
    }
    if (verb == "stub") {
      const std::string name = key();
      plant(tree_, path, S_IFLNK, std::string(overlay::kMarker) + name);
      record(stub_file(name));
    }
    if (verb == "index") index(path);
    if (verb == "hard") link(path, line_.names());
    if (verb == "garble") garble(path);
    if (verb == "resize") ignore(host::truncate(open(path).get(), line_.number<uint64_t>()));
  }

 private:
  static Path stub_file(const std::string& name) {
    return {std::string(overlay::kReserved), std::string(overlay::kFiles), name};
  }

  std::string key() {
    std::string key(overlay::kKeySize, static_cast<char>('0' + line_.number() % 10));
    return key;
  }
  std::string text() { return without_secret(line_.text()); }

  void file(const Path& path) {
    const mode_t mode = line_.number();
    plant(tree_, path, mode, text());
  }

  void record(const Path& path) {
    const uint32_t mode = line_.number();
    overlay::Record record{static_cast<sentry::FileType>(mode >> 12), mode & ALLPERMS};
    if (const std::string origin = text(); !origin.empty())
      record.origin = origin == "/" ? "" : origin;
    plant(tree_, path, kPlainFile, std::string(as_text(wire::encode(record))));
  }

  void index(const Path& path) {
    const uint32_t version = line_.number();
    const bool has_long_ids = line_.number() != 0;
    std::vector<std::string> written;
    while (!line_.is_spent()) {
      const std::string name = text();
      written.push_back(name.substr(0, std::min<size_t>(name.find('\0'), 1000)));
    }
    const std::string bytes = make_index(version, has_long_ids, written);
    std::vector<std::string> read;
    const bool is_read = layer::read_index(
        bytes, [&](const layer::IndexEntry& entry) { read.emplace_back(entry.path); });
    CHECK(version >= 2 && version <= 4 ? is_read && read == written : !is_read && read.empty());
    plant(tree_, path, kPlainFile, bytes);
  }

  void link(const Path& from, const Path& to) const {
    const UniqueFd source = provide_parent(tree_, from);
    const UniqueFd target = to.size() <= kDeepest ? provide_parent(tree_, to) : UniqueFd();
    if (!source.valid() || !target.valid()) return;
    [[maybe_unused]] const int failed =
        linkat(source.get(), from.back().c_str(), target.get(), to.back().c_str(), 0);
  }

  void garble(const Path& path) {
    const auto offset = line_.number<uint16_t>();
    ignore(host::write_at(open(path).get(), text_bytes(text()), offset));
  }

  [[nodiscard]] UniqueFd open(const Path& path) const {
    const UniqueFd parent = provide_parent(tree_, path);
    if (!parent.valid()) return {};
    return UniqueFd(openat(parent.get(), path.back().c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK));
  }

  int tree_;
  Line& line_;
};

}  // namespace

void write_to_upper(int tree, Line& line) { Writer(tree, line).write(); }

}  // namespace cordon::fuzz
