#include <elf.h>
#include <sys/auxv.h>

#include <cinttypes>
#include <cstdio>

#include "platform/seccomp/seccomp_platform.h"

namespace cordon::platform::seccomp {
namespace {

// The host's kernel made this image, so its offsets can be trusted. It maps the section headers
// too.
Address find_symbol(uint64_t image, std::string_view name) {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff),
                           header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const auto* names = reinterpret_cast<const char*>(image + sections[section.sh_link].sh_offset);
    const std::span symbols(reinterpret_cast<const Elf64_Sym*>(image + section.sh_offset),
                            section.sh_size / sizeof(Elf64_Sym));
    for (const Elf64_Sym& symbol : symbols) {
      if (names + symbol.st_name == name) return {image + symbol.st_value};
    }
  }
  return {};
}

}  // namespace

HostVdso HostVdso::locate() {
  HostVdso vdso;
  const uint64_t image = getauxval(AT_SYSINFO_EHDR);
  const auto close = [](FILE* file) { fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> maps(fopen("/proc/self/maps", "re"));
  if (image == 0 || !maps) return vdso;

  std::array<char, 4400> line{};
  while (fgets(line.data(), line.size(), maps.get()) != nullptr) {
    Range range;
    int name_at = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote these
    sscanf(line.data(), "%" SCNx64 "-%" SCNx64 " %*s %*s %*s %*s %n", &range.start.value,
           &range.end.value, &name_at);
    const std::string_view name = &line[static_cast<size_t>(name_at)];
    if (name.starts_with("[vdso]") || name.starts_with("[vvar")) vdso.mappings.push_back(range);
  }
  if (!vdso.mappings.empty()) vdso.clock_gettime = find_symbol(image, "__vdso_clock_gettime");
  return vdso;
}

}  // namespace cordon::platform::seccomp
