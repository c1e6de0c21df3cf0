// The syscall table. Dispatch, --strace, `cordon syscalls` and docs/syscalls.md all derive from it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "platform/base/result.h"

namespace cordon::sentry {

class Task;

using SyscallArguments = std::array<uint64_t, 6>;

enum class Support : uint8_t { kFull, kPartial, kNone };

// What one register holds.
enum class ArgumentKind : uint8_t {
  kUnused,
  kInt,
  kUnsigned,
  kLong,
  kSize,
  kFlags,
  kFd,
  kPid,
  kAddress,
  kIn,
  kOut,
  kInOut,
  kString,
  kInBytes,  // Each of these is followed by a kSize.
  kOutBytes,
  kInIovecs,
  kOutIovecs,
};

struct Syscall {
  int32_t number;
  const char* name;
  Result<uint64_t> (*invoke)(Task&, const SyscallArguments&) = nullptr;
  const char* parameters = "";  // A name for each register, separated by spaces.
  std::array<ArgumentKind, 6> kinds{};
  bool returns_address = false;
  Support support = Support::kNone;
  const char* note = "";
  // Not implemented, and not worth a line in the log: ordinary programs try it and do without.
  bool probed = false;

  // Says what is missing, in words for the user.
  [[nodiscard]] constexpr Syscall partial(const char* what) const {
    Syscall row = *this;
    row.support = Support::kPartial;
    row.note = what;
    return row;
  }
};

class SyscallTable {
 public:
  SyscallTable();

  // Null for a number that Linux does not have.
  [[nodiscard]] const Syscall* find(int32_t number) const {
    const auto index = static_cast<uint32_t>(number);
    return index < by_number_.size() ? by_number_[index] : nullptr;
  }
  // In order of number.
  [[nodiscard]] std::vector<const Syscall*> rows() const;

 private:
  std::array<const Syscall*, 512> by_number_{};
};

}  // namespace cordon::sentry
