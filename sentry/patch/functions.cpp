#include "sentry/patch/functions.h"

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

template <Plain T>
Result<T> read_at(ReadExactly read, Address address) {
  T value{};
  TRY(read(mutable_bytes_of(value), address.value));
  return value;
}

Address displaced(Address base, int32_t distance) { return base + static_cast<uint64_t>(distance); }

Result<Address> find_index(Address image, ReadExactly read) {
  const auto start = TRY(read_at<std::array<std::byte, 64>>(read, image));
  const ElfImage elf = TRY(parse_elf(
      start, [&](MutableBytes into, uint64_t offset) { return read(into, image.value + offset); }));
  if (elf.unwind_index == 0) return Errno{ENOENT};
  return image + (elf.unwind_index - TRY(elf.extent()).start.value);
}

}  // namespace

Result<Range> find_function(Address image, Address address, ReadExactly read) {
  const Address index = TRY(find_index(image, read));
  const auto header = TRY(read_at<IndexHeader>(read, index));
  if (header.form != kUsualForm) return Errno{ENOENT};

  std::optional<IndexEntry> last_before;
  for (uint64_t low = 0, high = header.count; low < high;) {
    const uint64_t middle = (low + high) / 2;
    const auto entry =
        TRY(read_at<IndexEntry>(read, index + sizeof header + middle * sizeof(IndexEntry)));
    if (displaced(index, entry.function) > address) {
      high = middle;
    } else {
      last_before = entry;
      low = middle + 1;
    }
  }
  if (!last_before) return Errno{ENOENT};

  const Address start = displaced(index, last_before->function);
  const Address place = displaced(index, last_before->description);
  const auto description = TRY(read_at<Description>(read, place));
  const Range function{start, start + description.function_size};
  // In any other form, the two would not agree.
  if (displaced(place + offsetof(Description, function), description.function) != start ||
      !function.contains(address)) {
    return Errno{ENOENT};
  }
  return function;
}

}  // namespace cordon::sentry
