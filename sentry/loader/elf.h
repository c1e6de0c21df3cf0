// Reading ELF executables. Parsing only: nothing here touches a task.
#pragma once

#include <string>
#include <vector>

#include "platform/base/address.h"
#include "platform/base/bytes.h"
#include "platform/base/function_ref.h"
#include "platform/base/result.h"

namespace cordon::sentry {

struct ElfImage {
  struct Segment {
    uint64_t address;
    uint64_t memory_size;
    uint64_t offset;
    uint64_t file_size;
    uint32_t protection;
  };

  bool relocatable = false;
  bool executable_stack = false;
  uint64_t entry = 0;
  uint64_t alignment = 0;
  uint64_t headers_address = 0;
  uint16_t header_count = 0;
  uint64_t unwind_index = 0;  // The address of .eh_frame_hdr, or 0.
  std::string interpreter;
  bool has_interpreter = false;
  std::vector<Segment> segments;

  // The pages that the segments span, before relocation. EINVAL if one of them makes no sense,
  // which Linux finds out only once it is too late to return an error.
  [[nodiscard]] Result<Range> extent() const;
};

// Fills `into` from `offset` in a file, and fails with EIO if the file ends first.
using ReadExactly = FunctionRef<Result<void>(MutableBytes into, uint64_t offset)>;

// `start` is the file's first bytes, padded with zeros. ENOEXEC unless it is an x86-64 executable.
Result<ElfImage> parse_elf(Bytes start, ReadExactly read);

}  // namespace cordon::sentry
