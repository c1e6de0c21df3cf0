// The files that look into a process's address space. Without one they are empty, as on Linux.
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "sentry/fs/proc/files.h"
#include "sentry/mm/memory.h"

namespace cordon::sentry::proc {
namespace {

// Appends the guest's bytes up to the first that cannot be read, or up to and including a NUL.
void append_memory(Task& reader, Memory& memory, Range range, bool stop_at_nul, Text& out) {
  std::array<std::byte, kPageSize> page;
  while (!range.empty() && out.status().ok()) {
    const auto wanted = MutableBytes(page).first(std::min(page.size(), range.size()));
    const size_t size = unlocked(reader, [&] { return memory.space().read(range.start, wanted); });
    const std::string_view text = as_text(wanted.first(size));
    const size_t nul = stop_at_nul ? text.find('\0') : std::string_view::npos;
    if (nul != std::string_view::npos) return out.append(text.substr(0, nul + 1));
    out.append(text);
    if (size < wanted.size()) return;
    range.start = range.start + size;
  }
}

// The last three columns of a line of maps.
struct Origin {
  uint64_t device = 0;
  uint64_t number = 0;
  std::string name;
};

Origin origin_of(Task& reader, const File& file) {
  // A file that the host has taken away is still mapped.
  const Attributes attributes = file.inode().attributes(reader).value_or({});
  return {attributes.device, attributes.number,
          synthetic::octal_escaped(file.path().describe(reader.fs().root), "\n")};
}

Origin origin_of(const Mapping& anonymous) {
  if (anonymous.role == Mapping::Role::kHeap) return {.name = "[heap]"};
  if (anonymous.role == Mapping::Role::kStack) return {.name = "[stack]"};
  return {.name = anonymous.shared ? "/dev/zero (deleted)" : ""};
}

// The first five columns, up to the device.
std::string extent_of(const Mapping& mapping) {
  const auto flag = [&](uint32_t bit, char letter) {
    return (mapping.protection & bit) != 0 ? letter : '-';
  };
  const bool has_offset = mapping.file != nullptr || mapping.shared;
  return fmt::format("{:08x}-{:08x} {}{}{}{} {:08x}", mapping.range.start.value,
                     mapping.range.end.value, flag(PROT_READ, 'r'), flag(PROT_WRITE, 'w'),
                     flag(PROT_EXEC, 'x'), mapping.shared ? 's' : 'p',
                     has_offset ? mapping.offset : 0);
}

void print_mapping(std::string_view extent, const Origin& origin, Text& out) {
  const std::string columns = fmt::format("{} {:02x}:{:02x} {} ", extent, major(origin.device),
                                          minor(origin.device), origin.number);
  if (origin.name.empty()) return out.print("{}\n", columns);
  out.print("{:<72} {}\n", columns, origin.name);
}

// Asking about a file may give up the kernel lock, so each step finds its place anew.
void print_mappings(Task& reader, const Memory& memory, Range range, Text& out) {
  FileRef described;
  Origin origin;
  while (out.status().ok()) {
    const auto next = memory.mappings().entries().lower_bound(range.start);
    if (next == memory.mappings().entries().end() || next->first >= range.end) return;
    const Mapping& mapping = next->second;
    range.start = mapping.range.end;
    const std::string extent = extent_of(mapping);
    const FileRef file = mapping.file;
    if (file == nullptr) {
      origin = origin_of(mapping);
    } else if (file != described) {
      origin = origin_of(reader, *file);
    }
    described = file;
    print_mapping(extent, origin, out);
  }
}

}  // namespace

Result<void> show_maps(const Query& query, Text& out) {
  const auto memory = target_of(query)->resources.memory;
  if (memory == nullptr) return {};
  const Range vdso = query.task.kernel().platform().layout().vdso;
  print_mappings(query.task, *memory, {Address{0}, vdso.start}, out);
  if (!vdso.empty()) {
    const Mapping image{.range = vdso, .protection = PROT_READ | PROT_EXEC};
    print_mapping(extent_of(image), {.name = "[vdso]"}, out);
  }
  print_mappings(query.task, *memory, {vdso.start, Address{UINT64_MAX}}, out);
  return {};
}

// A program that gives itself a longer title writes over the NUL that ends its arguments. The title
// is then one string, which runs on into the environment.
Result<void> show_cmdline(const Query& query, Text& out) {
  const auto memory = target_of(query)->resources.memory;
  if (memory == nullptr || memory->image().arguments.empty()) return {};
  Range range = memory->image().arguments;
  char last = '\0';
  memory->space().read(range.end - 1, mutable_bytes_of(last));
  const bool retitled = last != '\0';
  if (retitled) {
    if (memory->image().environment.start == range.end) range.end = memory->image().environment.end;
    range.end = std::min(range.end, range.start + kPageSize);
  }
  append_memory(query.task, *memory, range, retitled, out);
  return {};
}

Result<void> show_environ(const Query& query, Text& out) {
  const auto memory = target_of(query)->resources.memory;
  if (memory != nullptr)
    append_memory(query.task, *memory, memory->image().environment, false, out);
  return {};
}

Result<void> show_auxv(const Query& query, Text& out) {
  const auto memory = target_of(query)->resources.memory;
  if (memory == nullptr) return {};
  out.append(as_text(std::as_bytes(std::span(memory->image().auxiliary_vector))));
  return {};
}

MemoryUse MemoryUse::of(Task& reader, const Task& target) {
  const auto memory = target.resources.memory;
  if (memory == nullptr) return {};
  const uint64_t resident = memory->resident_size(reader);
  MemoryUse use{.mapped = memory->mappings().mapped_size(),
                .resident = resident,
                .locked = memory->locked_size()};
  for (const auto& [start, mapping] : memory->mappings().entries()) {
    const uint64_t size = mapping.range.size();
    if (mapping.role == Mapping::Role::kStack) {
      use.stack += size;
    } else if ((mapping.protection & PROT_WRITE) != 0) {
      if (!mapping.shared) use.data += size;
    } else if ((mapping.protection & PROT_EXEC) != 0) {
      (mapping.range.overlaps(memory->image().code) ? use.program_code : use.other_code) += size;
    }
  }
  return use;
}

}  // namespace cordon::sentry::proc
