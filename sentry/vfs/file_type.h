#pragma once

#include <cstdint>

namespace cordon::sentry {

// The values are those of the DT_* constants; shifted left by 12 they are the S_IF* ones.
enum class FileType : uint8_t {
  kAnonymous = 0,
  kFifo = 1,
  kCharacterDevice = 2,
  kDirectory = 4,
  kBlockDevice = 6,
  kRegular = 8,
  kSymlink = 10,
  kSocket = 12,
};

constexpr uint32_t type_bits(FileType type) { return static_cast<uint32_t>(type) << 12; }

}  // namespace cordon::sentry
