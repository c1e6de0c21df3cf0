#include "tools/cordon/replay/outputs.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/bytes.h"

namespace cordon::replay {
namespace {

using describe::Type;

// Whole structs, and fields: times, addresses, ports, and what a machine or a file system chooses.
constexpr std::string_view kVarying =
    " Timespec Timeval ResourceUsage ProcessTimes SystemInfo Statfs SystemName.release "
    "SystemName.version Stat.device Stat.number Stat.block_size Stat.blocks Statx.mask "
    "Statx.block_size Statx.attributes Statx.attributes_mask Statx.number Statx.blocks "
    "Statx.device Statx.mount_id Statx._ SignalInfo.user_ticks SignalInfo.system_ticks "
    "Address4.port Address6.port ";
// What the host's devices have for an owner in the jail.
constexpr uint64_t kOverflowId = 65534;

bool is_listed(std::string_view name) {
  return kVarying.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

// Without the zeros at its end, which are what a buffer starts with.
std::string quoted(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text.substr(0, text.find_last_not_of('\0') + 1)) {
    if (letter == '\n' || letter == '\0') {
      out += letter == '\n' ? "\\n" : "\\0";
    } else if (letter < ' ' || letter > '~') {
      out += fmt::format("\\x{:02x}", static_cast<uint8_t>(letter));
    } else {
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
    }
  }
  return out + '"';
}

// Each name with its type, in order, since a directory has no order of its own.
std::string names_in(Bytes entries, bool is_64) {
  constexpr size_t kSizeOffset = 16;
  const size_t name_offset = is_64 ? 19 : 18;
  std::vector<std::string> names;
  for (;;) {
    const size_t size = load<uint16_t>(entries, kSizeOffset).value_or(0);
    if (size <= name_offset || size > entries.size()) break;
    const std::string_view name = as_text(entries.first(size).subspan(name_offset));
    names.push_back(fmt::format("{}:{}", quoted(name.substr(0, name.find('\0'))),
                                static_cast<int>(entries[is_64 ? 18 : size - 1])));
    entries = entries.subspan(size);
  }
  std::ranges::sort(names);
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : " ") + name;
  return "[" + text + "]";
}

class Reader {
 public:
  void read(const Type& type, Bytes bytes, const std::string& name, bool varies) {
    varies = varies || is_listed(type.name) || is_listed(name);
    if (bytes.empty()) return;
    switch (type.kind) {
      case Type::Kind::kStruct: return read_struct(type, bytes, varies);
      case Type::Kind::kArray: return read_array(type, bytes, name, varies);
      case Type::Kind::kUnion: return read_union(type, bytes, name, varies);
      case Type::Kind::kText: return details.push_back({name, quoted(as_text(bytes)), varies});
      default: return read_integer(type, bytes, name, varies);
    }
  }

  std::vector<Detail> details;

 private:
  void read_integer(const Type& type, Bytes bytes, const std::string& name, bool varies) {
    if (type.size == 0 || type.size > sizeof(uint64_t)) {
      return details.push_back({name, quoted(as_text(bytes)), varies});
    }
    uint64_t value = 0;
    copy_bytes(mutable_bytes_of(value).first(type.size), bytes);
    if (type.is_big_endian) value = __builtin_bswap64(value) >> (64 - 8 * type.size);
    if (name == "Stat.mode" || name == "Statx.mode") is_directory_ = S_ISDIR(value);
    const bool is_id = type.name == "uid" || type.name == "gid";
    const bool is_address = type.name == "address" || type.kind == Type::Kind::kPointer;
    details.push_back({name, describe::spell(type, type.narrow(value)),
                       varies || is_address || (is_id && value == kOverflowId)});
  }

  void read_struct(const Type& type, Bytes bytes, bool varies) {
    const size_t first = details.size();
    for (const describe::Field& field : type.fields) {
      const size_t size =
          field.type->size == 0 ? bytes.size() : std::min(field.type->size, bytes.size());
      read(*field.type, bytes.first(size), type.name + "." + field.name, varies);
      bytes = bytes.subspan(size);
    }
    if (!type.name.starts_with("Stat") || !is_directory_) return;
    // Each file system has its own idea of a directory's size and links.
    for (Detail& detail : std::span(details).subspan(first)) {
      detail.varies |= detail.name.ends_with(".size") || detail.name.ends_with(".links");
    }
  }

  void read_array(const Type& type, Bytes bytes, const std::string& name, bool varies) {
    constexpr size_t kMaxElements = 64;
    const size_t size = type.inner->size == 0 ? bytes.size() : type.inner->size;
    for (size_t count = 0; count < kMaxElements && !bytes.empty(); ++count) {
      const Bytes element = bytes.first(std::min(size, bytes.size()));
      read(*type.inner, element, name, varies);
      bytes = bytes.subspan(element.size());
    }
  }

  void read_union(const Type& type, Bytes bytes, const std::string& name, bool varies) {
    const uint16_t family = type.name == "socket_address" ? load<uint16_t>(bytes).value_or(0) : 0;
    if (family == AF_INET || family == AF_INET6) {
      const char* sort = family == AF_INET ? "Address4" : "Address6";
      return read(*program::catalog().find_type(sort), bytes, name, varies);
    }
    // The kernel may have picked an abstract name.
    const bool is_abstract = family == AF_UNIX && load<uint8_t>(bytes, sizeof family) == 0;
    details.push_back({name, quoted(as_text(bytes)), varies || is_abstract});
  }

  bool is_directory_ = false;
};

}  // namespace

std::vector<Detail> details_of(const program::Step& step, const Fate& fate) {
  Reader reader;
  for (size_t index = 0; index < fate.outputs.size(); ++index) {
    const Bytes bytes = fate.outputs[index];
    if (is_listing(step)) {
      reader.details.push_back({"", names_in(bytes, step.number == SYS_getdents64)});
    } else if (const Type* type = step.outputs[index].type) {
      reader.read(*type, bytes, "", false);
    }
  }
  return std::move(reader.details);
}

bool is_listing(const program::Step& step) {
  return step.number == SYS_getdents || step.number == SYS_getdents64;
}

bool is_partial_listing(const program::Step& step, const Fate& fate) {
  constexpr size_t kLongestEntry = 280;
  if (!is_listing(step)) return false;
  return fate.outputs.empty() || static_cast<size_t>(fate.result) + kLongestEntry >
                                     std::min(fate.outputs[0].size(), step.arguments[2].constant);
}

}  // namespace cordon::replay
