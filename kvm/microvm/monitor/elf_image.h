// The layout of a position-independent ELF file that needs no interpreter.
#pragma once

#include <vector>

#include "platform/base/address.h"
#include "platform/base/bytes.h"
#include "platform/base/result.h"

namespace cordon::microvm {

// Addresses count from wherever the image is put.
struct ElfImage {
  // It starts at a page, in memory and in the file, and shares no page with another.
  struct Segment {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint64_t file_size;  // The rest is zeros, and then the segment is writable.
    uint32_t protection;
  };

  static constexpr uint64_t kMaxSize = uint64_t{1} << 30;

  // `head` is the start of a file of `file_size` bytes, and holds the program headers.
  static Outcome<ElfImage> parse(Bytes head, uint64_t file_size);

  std::vector<Segment> segments;
  uint64_t size = 0;
  uint64_t alignment = 0;
  uint64_t entry = 0;
  uint64_t headers = 0;
  uint64_t header_count = 0;
};

}  // namespace cordon::microvm
