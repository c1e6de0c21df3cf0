#include <dirent.h>

#include <fmt/core.h>

#include "tools/fuzz/machine/machine.h"
#include "tools/fuzz/mutate/vocabulary.h"

namespace cordon::fuzz {
namespace {

// The entries of `directory`, as getdents64 gives them.
std::vector<std::byte> list(const std::string& directory) {
  const std::string text =
      fmt::format("fd = open(\"{}\", O_RDONLY)\ngetdents64(fd, buffer(32768), auto)", directory);
  std::vector<std::byte> entries;
  const auto collect = [&](const program::Step& step, uint64_t result,
                           platform::AddressSpace& space) {
    if (step.outputs.empty() || is_error(result)) return;
    entries.resize(result);
    CHECK(space.read(step.outputs[0].range.start, entries) == result);
  };
  run(program::lay_out(program::parse(text).take()).take(), {.on_return = collect});
  return entries;
}

void survey(const std::string& directory, std::vector<std::string>& paths) {
  const std::vector<std::byte> entries = list(directory);
  for (size_t at = 0; at < entries.size();
       at += *load<uint16_t>(entries, at + offsetof(dirent64, d_reclen))) {
    const std::string_view rest = as_text(entries).substr(at + offsetof(dirent64, d_name));
    const std::string_view name = rest.substr(0, rest.find('\0'));
    if (name == "." || name == "..") continue;
    const std::string path = paths.emplace_back(fmt::format("{}/{}", directory, name));
    // A task's directory is much like its process's.
    if (load<uint8_t>(entries, at + offsetof(dirent64, d_type)) == DT_DIR && name != "task")
      survey(path, paths);
  }
}

}  // namespace

std::span<const std::string> special_paths() {
  static const auto kPaths = [] {
    std::vector<std::string> paths;
    for (const char* top : {"/dev", "/proc", "/sys"}) {
      paths.emplace_back(top);
      survey(top, paths);
    }
    return paths;
  }();
  return kPaths;
}

}  // namespace cordon::fuzz
