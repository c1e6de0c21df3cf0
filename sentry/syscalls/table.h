// The syscall table. Dispatch, `cordon syscalls` and docs/syscalls.md derive from it, and so do the
// descriptions that --strace and the fuzzer use (sentry/describe).
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "platform/base/result.h"

namespace cordon::sentry {

class Task;

using SyscallArguments = std::array<uint64_t, 6>;

enum class Support : uint8_t { kFull, kPartial, kNone };

// What one register holds. Pointers come last.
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

// What else a handler's type says. There are no pointers here, since each would cost a relocation.
struct ArgumentDetail {
  uint32_t known_flags = 0;
  uint32_t size = 0;       // Of what an In, Out or InOut points to,
  uint32_t type_name = 0;  // and the hash of its name.
};

constexpr uint32_t hash_type_name(std::string_view name) {
  uint32_t hash = 2166136261;  // FNV-1a.
  for (const char letter : name) hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619;
  return hash;
}

struct Syscall {
  int32_t number;
  const char* name;
  Result<uint64_t> (*invoke)(Task&, const SyscallArguments&) = nullptr;
  const char* parameters = "";  // NAME or NAME:TYPE for each register, separated by spaces.
  std::array<ArgumentKind, 6> kinds{};
  std::array<ArgumentDetail, 6> details{};
  ArgumentKind result_kind = ArgumentKind::kLong;
  const char* result = nullptr;
  Support support = Support::kNone;
  const char* note = "";
  // Not implemented, and not worth a line in the log: ordinary programs try it and do without.
  bool probed = false;
  uint8_t untyped_inputs = 0;  // A bit for each argument.

  // Says what is missing, in words for the user.
  [[nodiscard]] constexpr Syscall partial(const char* what) const {
    Syscall row = *this;
    row.support = Support::kPartial;
    row.note = what;
    return row;
  }
  // For an argument that is often, but not always, a pointer to something small to read.
  [[nodiscard]] constexpr Syscall often_reads(int argument) const {
    Syscall row = *this;
    row.untyped_inputs = static_cast<uint8_t>(untyped_inputs | 1 << argument);
    return row;
  }
  // Names the type of the result, where the handler's does not say enough.
  [[nodiscard]] constexpr Syscall returns(const char* type) const {
    Syscall row = *this;
    row.result = type;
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
