#include "sentry/patch/functions.h"

#include <elf.h>

#include <array>

#include "platform/base/arithmetic.h"

namespace cordon::sentry {
namespace {

// The start of .eh_frame_hdr. A sorted table of IndexEntry follows.
struct IndexHeader {
  std::array<uint8_t, 4> form;
  int32_t frames;
  uint32_t count;
};
// Version 1; a 32-bit distance to the frames; a 32-bit count; 32-bit distances from the header.
constexpr std::array<uint8_t, 4> kUsualForm{1, 0x1b, 0x03, 0x3b};

struct IndexEntry {
  int32_t function;
  int32_t description;
};

// The start of a frame description whose addresses are 32-bit distances.
struct Description {
  uint32_t length;
  uint32_t common_part;
  int32_t function;
  uint32_t function_size;
};

// The start of .gopclntab, since Go 1.18. Its table of GoEntry is sorted, and has one more for the
// end of the last function.
struct GoHeader {
  uint64_t form;
  uint64_t count;
  uint64_t file_count;
  Address text;
  std::array<uint64_t, 4> other_tables;
  uint64_t table;  // From the header.
};
// A version, instructions of any length, and 8-byte pointers. The lowest bit is set from Go 1.20.
constexpr uint64_t kGoForm = 0x0801'0000'ffff'fff1;

struct GoEntry {
  uint32_t function;  // From `text`.
  uint32_t description;
};

template <Plain T>
Result<T> read_at(ReadExactly read, Address address) {
  T value{};
  TRY(read(mutable_bytes_of(value), address.value));
  return value;
}

Address displaced(Address base, int32_t distance) { return base + static_cast<uint64_t>(distance); }

// The index of the last of `count` sorted functions that starts no later than `address`.
Result<uint64_t> search(uint64_t count, Address address,
                        FunctionRef<Result<Address>(uint64_t)> start_of) {
  uint64_t low = 0;
  for (uint64_t high = count; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    if (TRY(start_of(middle)) > address) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  if (low == 0) return Errno{ENOENT};
  return low - 1;
}

Result<Range> find_described(Address index, Address address, ReadExactly read) {
  const auto header = TRY(read_at<IndexHeader>(read, index));
  if (header.form != kUsualForm) return Errno{ENOENT};
  const auto entry_at = [&](uint64_t number) {
    return read_at<IndexEntry>(read, index + sizeof header + number * sizeof(IndexEntry));
  };
  const auto start_of = [&](uint64_t number) -> Result<Address> {
    return displaced(index, TRY(entry_at(number)).function);
  };
  const IndexEntry entry = TRY(entry_at(TRY(search(header.count, address, start_of))));

  const Address start = displaced(index, entry.function);
  const Address place = displaced(index, entry.description);
  const auto description = TRY(read_at<Description>(read, place));
  // In any other form, the two would not agree.
  if (displaced(place + offsetof(Description, function), description.function) != start) {
    return Errno{ENOENT};
  }
  return Range{start, start + description.function_size};
}

Result<Range> find_in_go_table(Address place, Address address, ReadExactly read) {
  const auto header = TRY(read_at<GoHeader>(read, place));
  if ((header.form | 1) != kGoForm || header.text.is_null()) return Errno{ENOENT};
  const auto start_of = [&](uint64_t number) -> Result<Address> {
    return header.text +
           TRY(read_at<GoEntry>(read, place + header.table + number * sizeof(GoEntry))).function;
  };
  const uint64_t number = TRY(search(header.count, address, start_of));
  const Address end = TRY(start_of(number + 1));
  return Range{TRY(start_of(number)), end};
}

// Go's linker puts the headers of sections in the first page, where they are mapped. Their names
// are not, so each is tried.
Result<Range> find_go_function(Address image, uint64_t bias, Address address, ReadExactly read) {
  const auto header = TRY(read_at<Elf64_Ehdr>(read, image));
  if (header.e_shoff > kPageSize ||
      header.e_shnum > (kPageSize - header.e_shoff) / sizeof(Elf64_Shdr)) {
    return Errno{ENOENT};
  }
  for (uint64_t number = 0; number < header.e_shnum; ++number) {
    const auto section =
        TRY(read_at<Elf64_Shdr>(read, image + header.e_shoff + number * sizeof(Elf64_Shdr)));
    if (section.sh_type != SHT_PROGBITS || (section.sh_flags & SHF_ALLOC) == 0) continue;
    if (auto found = find_in_go_table({bias + section.sh_addr}, address, read); found.ok())
      return found;
  }
  return Errno{ENOENT};
}

}  // namespace

Result<Range> find_function(Address image, Address address, ReadExactly read) {
  const auto start = TRY(read_at<std::array<std::byte, 64>>(read, image));
  const ElfImage elf = TRY(parse_elf(
      start, [&](MutableBytes into, uint64_t offset) { return read(into, image.value + offset); }));
  const uint64_t bias = image - TRY(elf.extent()).start;
  const Range function =
      TRY(elf.unwind_index != 0 ? find_described({bias + elf.unwind_index}, address, read)
                                : find_go_function(image, bias, address, read));
  if (!function.contains(address)) return Errno{ENOENT};
  return function;
}

}  // namespace cordon::sentry
