#include "sentry/loader/elf.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "platform/base/arithmetic.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kMaxHeadersSize = 64 * kKiB;
constexpr uint64_t kMaxInterpreterSize = 4096;
constexpr uint64_t kUserSpaceSize = uint64_t{1} << 47;

uint32_t protection_of(const Elf64_Phdr& header) {
  return ((header.p_flags & PF_R) != 0 ? PROT_READ : 0U) |
         ((header.p_flags & PF_W) != 0 ? PROT_WRITE : 0U) |
         ((header.p_flags & PF_X) != 0 ? PROT_EXEC : 0U);
}

Result<std::string> read_interpreter(const Elf64_Phdr& header, ReadExactly read) {
  if (header.p_filesz < 2 || header.p_filesz > kMaxInterpreterSize) return Errno{ENOEXEC};
  std::string path(header.p_filesz, '\0');
  TRY(read(std::as_writable_bytes(std::span(path)), header.p_offset));
  if (path.back() != '\0') return Errno{ENOEXEC};
  path.resize(path.find('\0'));
  return path;
}

}  // namespace

Result<ElfImage> parse_elf(Bytes start, ReadExactly read) {
  const auto file = load<Elf64_Ehdr>(start);
  if (!file || !as_text(start).starts_with(ELFMAG) || file->e_machine != EM_X86_64 ||
      (file->e_type != ET_EXEC && file->e_type != ET_DYN) ||
      file->e_phentsize != sizeof(Elf64_Phdr) || file->e_phnum == 0 ||
      file->e_phnum * sizeof(Elf64_Phdr) > kMaxHeadersSize) {
    return Errno{ENOEXEC};
  }
  std::vector<Elf64_Phdr> headers(file->e_phnum);
  if (!read(std::as_writable_bytes(std::span(headers)), file->e_phoff).ok()) return Errno{ENOEXEC};

  ElfImage image{.relocatable = file->e_type == ET_DYN,
                 .entry = file->e_entry,
                 .alignment = kPageSize,
                 .header_count = file->e_phnum};
  for (const Elf64_Phdr& header : headers) {
    if (header.p_type == PT_GNU_STACK) image.executable_stack = (header.p_flags & PF_X) != 0;
    if (header.p_type == PT_GNU_EH_FRAME) image.unwind_index = header.p_vaddr;
    if (header.p_type == PT_INTERP && !std::exchange(image.has_interpreter, true)) {
      image.interpreter = TRY(read_interpreter(header, read));
    }
    if (header.p_type != PT_LOAD) continue;
    image.segments.push_back(
        {header.p_vaddr, header.p_memsz, header.p_offset, header.p_filesz, protection_of(header)});
    if (std::has_single_bit(header.p_align))
      image.alignment = std::max(image.alignment, header.p_align);
    if (header.p_offset <= file->e_phoff && file->e_phoff - header.p_offset < header.p_filesz) {
      image.headers_address = header.p_vaddr + (file->e_phoff - header.p_offset);
    }
  }
  return image;
}

Result<Range> ElfImage::extent() const {
  Range extent{{kUserSpaceSize}, {0}};
  for (const Segment& segment : segments) {
    if (segment.address >= kUserSpaceSize ||
        segment.memory_size > kUserSpaceSize - segment.address ||
        segment.file_size > segment.memory_size ||
        (segment.file_size != 0 &&
         (segment.offset >= kUserSpaceSize || !page_aligned(segment.address - segment.offset)))) {
      return Errno{EINVAL};
    }
    extent.start = std::min(extent.start, {page_down(segment.address)});
    extent.end = std::max(extent.end, {page_up(segment.address + segment.memory_size)});
  }
  if (extent.empty() || alignment >= kUserSpaceSize) return Errno{EINVAL};
  return extent;
}

}  // namespace cordon::sentry
