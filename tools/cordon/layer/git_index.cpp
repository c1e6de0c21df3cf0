#include "tools/cordon/layer/git_index.h"

#include <algorithm>
#include <climits>
#include <string>

namespace cordon::layer {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kModeOffset = 24;
constexpr size_t kObjectOffset = 40;
constexpr uint32_t kHasMoreFlags = 0x4000;
constexpr uint32_t kLengthBits = 0xfff;

uint32_t big_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// Version 4 starts a path with how much to drop from the end of the one before.
bool drop_suffix(std::string_view rest, size_t& at, std::string& path) {
  for (size_t count = 0; at < rest.size() && count <= path.size(); count = (count + 1) << 7) {
    const auto byte = static_cast<uint8_t>(rest[at++]);
    count |= byte & 0x7fU;
    if (byte >= 0x80 || count > path.size()) continue;
    path.resize(path.size() - count);
    return true;
  }
  return false;
}

bool walk(std::string_view bytes, size_t id_size, FunctionRef<void(const IndexEntry&)> visit) {
  const uint32_t version = big_endian(bytes.substr(4, 4));
  if (version < 2 || version > 4) return false;
  std::string_view rest = bytes.substr(kHeaderSize);
  std::string path;
  for (uint32_t left = big_endian(bytes.substr(8, 4)); left > 0; --left) {
    size_t at = kObjectOffset + id_size + 2;
    if (rest.size() < at + 2) return false;
    const uint32_t flags = big_endian(rest.substr(at - 2, 2));
    if ((flags & kHasMoreFlags) != 0) at += 2;
    const std::string_view object = rest.substr(kObjectOffset, at - kObjectOffset);

    if (version < 4) path.clear();
    if (version == 4 && !drop_suffix(rest, at, path)) return false;
    const size_t end = rest.find('\0', at);
    if (end == std::string_view::npos) return false;
    path += rest.substr(at, end - at);
    if (path.size() > PATH_MAX ||
        std::min<size_t>(path.size(), kLengthBits) != (flags & kLengthBits)) {
      return false;
    }
    visit({path, rest.substr(kModeOffset, 4), object});
    rest.remove_prefix(std::min(rest.size(), version == 4 ? end + 1 : end / 8 * 8 + 8));
  }
  return true;
}

}  // namespace

// The file does not say which hash its repository uses, but only one makes the lengths agree.
bool read_index(std::string_view bytes, FunctionRef<void(const IndexEntry&)> visit) {
  constexpr size_t kSha1 = 20;
  constexpr size_t kSha256 = 32;
  if (bytes.size() < kHeaderSize || !bytes.starts_with("DIRC")) return false;
  const auto fits = [&](size_t id_size) { return walk(bytes, id_size, [](const IndexEntry&) {}); };
  return fits(kSha1) ? walk(bytes, kSha1, visit) : fits(kSha256) && walk(bytes, kSha256, visit);
}

}  // namespace cordon::layer
