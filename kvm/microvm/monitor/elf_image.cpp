#include "kvm/microvm/monitor/elf_image.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "platform/base/arithmetic.h"

namespace cordon::microvm {
namespace {

bool is_for_this_machine(const Elf64_Ehdr& header) {
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_X86_64 &&
         header.e_type == ET_DYN && header.e_phentsize == sizeof(Elf64_Phdr);
}

Outcome<ElfImage::Segment> parse_segment(const Elf64_Phdr& header, uint64_t file_size) {
  constexpr uint64_t kMost = ElfImage::kMaxSize;
  if (header.p_vaddr > kMost || header.p_memsz > kMost - header.p_vaddr || header.p_align > kMost) {
    return Failure{"a segment is too large"};
  }
  if (header.p_filesz > header.p_memsz || header.p_offset > file_size ||
      header.p_filesz > file_size - header.p_offset) {
    return Failure{"a segment lies outside the file"};
  }
  const uint64_t lead = header.p_vaddr % kPageSize;
  if (header.p_offset % kPageSize != lead) return Failure{"a segment is misaligned"};

  const bool writable = (header.p_flags & PF_W) != 0;
  const bool executable = (header.p_flags & PF_X) != 0;
  if (writable && executable) return Failure{"a segment is both writable and executable"};
  if (!writable && header.p_filesz != header.p_memsz) {
    return Failure{"a read-only segment is longer than its bytes"};
  }
  return ElfImage::Segment{
      .start = header.p_vaddr - lead,
      .size = page_up(lead + header.p_memsz),
      .offset = header.p_offset - lead,
      .file_size = lead + header.p_filesz,
      .protection = PROT_READ | (writable ? PROT_WRITE : 0U) | (executable ? PROT_EXEC : 0U)};
}

}  // namespace

Outcome<ElfImage> ElfImage::parse(Bytes head, uint64_t file_size) {
  const auto header = load<Elf64_Ehdr>(head);
  if (!header || !is_for_this_machine(*header)) {
    return Failure{"it is not a position-independent x86-64 ELF file"};
  }
  ElfImage image{.alignment = kPageSize,
                 .entry = header->e_entry,
                 .headers = header->e_phoff,
                 .header_count = header->e_phnum};
  const Bytes table = head.subspan(std::min(header->e_phoff, head.size()));
  for (size_t index = 0; index < image.header_count; ++index) {
    const auto entry = load<Elf64_Phdr>(table, index * sizeof(Elf64_Phdr));
    if (!entry) return Failure{"its program headers are cut short"};
    if (entry->p_type == PT_INTERP) return Failure{"it is not linked statically"};
    if (entry->p_type != PT_LOAD || entry->p_memsz == 0) continue;

    const Segment segment = TRY(parse_segment(*entry, file_size));
    if (segment.start < image.size) return Failure{"its segments overlap"};
    image.segments.push_back(segment);
    image.size = segment.start + segment.size;
    image.alignment = std::max(image.alignment, std::bit_ceil(entry->p_align));
  }
  const auto holds_entry = [&](const Segment& segment) {
    return (segment.protection & PROT_EXEC) != 0 && image.entry - segment.start < segment.size;
  };
  if (std::ranges::none_of(image.segments, holds_entry)) return Failure{"its entry is not code"};
  return image;
}

}  // namespace cordon::microvm
