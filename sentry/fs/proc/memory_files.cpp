// The files that look into a process's address space. Without one they are empty, as on Linux.
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "sentry/fs/proc/files.h"
#include "sentry/mm/memory.h"
#include "sentry/vfs/inode_files.h"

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

// Reserved ranges may be of terabytes, so only so much of each is looked at.
uint64_t resident_size(Task& reader, Memory& memory, const Mapping& mapping) {
  constexpr uint64_t kMaxPages = 1 << 18;
  if (mapping.protection == PROT_NONE) return 0;
  std::vector<std::byte> pages(std::min(mapping.range.size() / kPageSize, kMaxPages));
  if (!memory.residency(reader, mapping.range.start, pages).ok()) return 0;
  return static_cast<uint64_t>(std::ranges::count(pages, std::byte{1})) * kPageSize;
}

// The sentry cannot tell which pages are shared, or dirty. It goes by the kind of mapping.
void print_sizes(const Mapping& mapping, uint64_t resident, Text& out) {
  const auto line = [&](std::string_view label, uint64_t bytes) {
    out.print("{:<15} {:8} kB\n", label, bytes / kKiB);
  };
  const bool is_own = !mapping.shared && (!mapping.file || (mapping.protection & PROT_WRITE) != 0);
  line("Size:", mapping.range.size());
  line("Rss:", resident);
  line("Pss:", resident);
  line("Shared_Clean:", is_own ? 0 : resident);
  line("Shared_Dirty:", 0);
  line("Private_Clean:", 0);
  line("Private_Dirty:", is_own ? resident : 0);
  line("Anonymous:", is_own ? resident : 0);
  line("Swap:", 0);
  line("Locked:", mapping.locked ? resident : 0);
  const auto flag = [](bool is_set, std::string_view name) { return is_set ? name : ""; };
  out.print("VmFlags: {}{}{}{}{}\n", flag((mapping.protection & PROT_READ) != 0, "rd "),
            flag((mapping.protection & PROT_WRITE) != 0, "wr "),
            flag((mapping.protection & PROT_EXEC) != 0, "ex "), flag(mapping.shared, "sh "),
            flag(mapping.locked, "lo "));
}

// Asking about a file may give up the kernel lock, so each step finds its place anew.
void print_mappings(Task& reader, Memory& memory, Range range, bool with_sizes, Text& out) {
  FileRef described;
  Origin origin;
  while (out.status().ok() && !reader.is_killed()) {
    const auto next = memory.mappings().entries().lower_bound(range.start);
    if (next == memory.mappings().entries().end() || next->first >= range.end) return;
    Mapping mapping = next->second;
    // The copy must not count as a mapping of its file.
    mapping.backing = {};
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
    if (with_sizes) print_sizes(mapping, resident_size(reader, memory, mapping), out);
  }
}

Result<void> print_all_mappings(const Query& query, bool with_sizes, Text& out) {
  const auto memory = target_of(query)->resources.memory;
  if (memory == nullptr) return {};
  const Range vdso = query.task.kernel().platform().layout().vdso;
  print_mappings(query.task, *memory, {Address{0}, vdso.start}, with_sizes, out);
  if (!vdso.empty()) {
    const Mapping image{.range = vdso, .protection = PROT_READ | PROT_EXEC};
    print_mapping(extent_of(image), {.name = "[vdso]"}, out);
    if (with_sizes) print_sizes(image, 0, out);
  }
  print_mappings(query.task, *memory, {vdso.start, Address{UINT64_MAX}}, with_sizes, out);
  return {};
}

// /proc/PID/mem. It stays with the address space that it was opened for, and is empty once that has
// gone.
class MemoryFile final : public File {
 public:
  MemoryFile(Path path, uint32_t flags, std::weak_ptr<Memory> memory, Charge charge)
      : File(std::move(path), flags), memory_(std::move(memory)), charge_(std::move(charge)) {}

  Result<size_t> read(Task& task, Sink& sink) override {
    return advance(read_at(task, sink, position_));
  }
  Result<size_t> write(Task& task, Source& source) override {
    return advance(write_at(task, source, position_));
  }

  Result<size_t> read_at(Task& task, Sink& sink, uint64_t offset) override {
    return by_pages(task, sink, {offset},
                    [&](Memory& memory, Address address, MutableBytes page) -> Result<size_t> {
                      if (!memory.force_read(task, address, page).ok()) return Errno{EIO};
                      return sink.put(page);
                    });
  }

  Result<size_t> write_at(Task& task, Source& source, uint64_t offset) override {
    return by_pages(task, source, {offset},
                    [&](Memory& memory, Address address, MutableBytes page) -> Result<size_t> {
                      const size_t size = TRY(source.peek(page));
                      if (!memory.force_write(task, address, page.first(size)).ok())
                        return Errno{EIO};
                      source.skip(size);
                      return size;
                    });
  }

  Result<uint64_t> seek(Task& /*task*/, int64_t offset, int whence) override {
    if (whence != SEEK_SET && whence != SEEK_CUR) return Errno{EINVAL};
    return position_ = TRY(offset_from(whence == SEEK_CUR ? position_ : 0, offset));
  }

 private:
  Result<size_t> advance(Result<size_t> moved) {
    position_ += moved.value_or(0);
    return moved;
  }

  Result<size_t> by_pages(Task& task, const Cursor& cursor, Address start,
                          FunctionRef<Result<size_t>(Memory&, Address, MutableBytes)> step) {
    const std::shared_ptr<Memory> memory = memory_.lock();
    std::array<std::byte, kPageSize> page;
    size_t done = 0;
    while (memory && cursor.remaining() != 0 && !task.is_killed()) {
      const Address address = start + done;
      const auto moved = step(*memory, address,
                              MutableBytes(page).first(std::min(
                                  cursor.remaining(), kPageSize - address.value % kPageSize)));
      if (!moved.ok()) return done != 0 ? done : moved;
      done += *moved;
      unlocked(task, [] {});
    }
    return done;
  }

  std::weak_ptr<Memory> memory_;
  Charge charge_;
  uint64_t position_ = 0;
};

}  // namespace

Result<void> show_maps(const Query& query, Text& out) {
  return print_all_mappings(query, false, out);
}
Result<void> show_smaps(const Query& query, Text& out) {
  return print_all_mappings(query, true, out);
}

Result<FileRef> open_memory(const Query& query, const Path& path, uint32_t flags) {
  Charge charge = TRY(Charge::of(query.task.kernel().heap(), sizeof(MemoryFile) + sizeof(Memory)));
  return std::make_shared<MemoryFile>(path, flags, target_of(query)->resources.memory,
                                      std::move(charge));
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
