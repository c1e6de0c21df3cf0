#pragma once

#include <signal.h>

#include <array>
#include <initializer_list>

#include "platform/base/result.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

// A signal number that is known to be valid.
class Signal {
 public:
  static constexpr int kCount = 64;
  static constexpr int kFirstRealtime = 32;

  consteval Signal(int number) : number_(number) {}
  static Result<Signal> from(int64_t number) {
    if (number < 1 || number > kCount) return Errno{EINVAL};
    Signal signal = SIGHUP;
    signal.number_ = static_cast<int>(number);
    return signal;
  }

  [[nodiscard]] constexpr int number() const { return number_; }
  [[nodiscard]] constexpr size_t index() const { return static_cast<size_t>(number_ - 1); }
  [[nodiscard]] constexpr bool is_realtime() const { return number_ >= kFirstRealtime; }
  constexpr bool operator==(const Signal&) const = default;

 private:
  int number_;
};

struct SignalSet {
  uint64_t bits = 0;

  static constexpr SignalSet of(std::initializer_list<Signal> signals) {
    SignalSet set;
    for (const Signal signal : signals) set.bits |= uint64_t{1} << signal.index();
    return set;
  }

  [[nodiscard]] constexpr bool empty() const { return bits == 0; }
  [[nodiscard]] constexpr bool has(Signal signal) const {
    return (bits >> signal.index() & 1) != 0;
  }
  constexpr SignalSet operator|(SignalSet other) const { return {bits | other.bits}; }
  constexpr SignalSet operator&(SignalSet other) const { return {bits & other.bits}; }
  constexpr SignalSet operator~() const { return {~bits}; }
  constexpr bool operator==(const SignalSet&) const = default;
};

inline constexpr SignalSet kUnblockableSignals = SignalSet::of({SIGKILL, SIGSTOP});

// Linux's siginfo. Its union is spelled as the fields of the commonest members.
struct SignalInfo {
  int32_t number = 0;
  int32_t error = 0;
  int32_t code = 0;
  int32_t padding = 0;
  int32_t pid = 0;     // For a timer its id; for a fault or SIGIO, half the address or the band.
  uint32_t uid = 0;    // For a timer its overruns; otherwise the other half.
  uint64_t value = 0;  // For SIGCHLD the status, and for SIGIO the descriptor, in the low half.
  int64_t user_ticks = 0;  // These two are for SIGCHLD.
  int64_t system_ticks = 0;

  static SignalInfo from_kernel(Signal signal) {
    return {.number = signal.number(), .code = SI_KERNEL};
  }
  static SignalInfo from_fault(Signal signal, int32_t code, Address address) {
    return {.number = signal.number(),
            .code = code,
            .pid = static_cast<int32_t>(address.value),
            .uid = static_cast<uint32_t>(address.value >> 32)};
  }

  [[nodiscard]] Signal signal() const { return Signal::from(number).take(); }
  [[nodiscard]] Address fault_address() const {
    return {uint64_t{uid} << 32 | static_cast<uint32_t>(pid)};
  }
};

// As it lies in the guest's memory. Linux too keeps only the first 48 bytes.
struct PaddedSignalInfo {
  SignalInfo info;
  std::array<uint64_t, 10> padding{};
};
static_assert(sizeof(PaddedSignalInfo) == 128);

struct SignalAction {
  static constexpr Address kDefault{0};
  static constexpr Address kIgnore{1};
  static constexpr uint64_t kHasRestorer = 0x04000000;

  Address handler;
  uint64_t flags = 0;
  Address restorer;
  SignalSet mask;
};
static_assert(sizeof(SignalAction) == 32);

struct SignalStack {
  static constexpr uint32_t kAutoDisarm = 1U << 31;

  Address base;
  uint32_t flags = SS_DISABLE;
  uint32_t padding = 0;
  uint64_t size = 0;
};
static_assert(sizeof(SignalStack) == 24);

}  // namespace cordon::sentry
