// What lies in the stub's pages. Freestanding: both the stub and the sentry include this.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/base/cargo.h"
#include "platform/base/cpu_state.h"
#include "platform/stub/layout.h"

namespace cordon::stub {

inline constexpr uint64_t kBase = STUB_BASE;
inline constexpr uint64_t kEnd = 0x7fff'ffff'f000;
inline constexpr int kInterruptSignal = 10;  // SIGUSR1

// A thread that takes the shortcut must find its mailbox with two registers and no stack, while %fs
// and %gs are the guest's. So from its first try on it wears a badge in %ds and %es, which 64-bit
// code ignores and the host keeps for each thread. With any other values there, it traps instead.
struct Badge {
  // Linux's three segments for user code, at each requested privilege. Programs do load 0x2b.
  static constexpr std::array<uint16_t, 11> kSelectors{0x20, 0x21, 0x22, 0x23, 0x28, 0x29,
                                                       0x2a, 0x30, 0x31, 0x32, 0x33};
  static constexpr size_t kCount = kSelectors.size() * kSelectors.size();

  uint16_t ds = 0;
  uint16_t es = 0;

  static constexpr Badge of_seat(size_t seat) {
    if (seat >= kCount) return {kUserStackSegment};  // It leads nowhere.
    return {kSelectors[seat / kSelectors.size()], kSelectors[seat % kSelectors.size()]};
  }
  // No two selectors that a thread can load differ by a multiple of 64, and none is above 0x7b.
  [[nodiscard]] constexpr size_t code() const { return size_t{ds} * 64 + es; }
};

struct Seats {
  std::array<uint8_t, SEATS_MAILBOXES> by_code;  // An index into the next, where the first is null.
  std::array<uint64_t, 512> mailboxes;
};
static_assert(sizeof(Seats) == STUB_CONSTANTS - STUB_SEATS);

struct Constants {
  struct Filter {
    uint64_t length;
    uint64_t address;
  };

  uint64_t host_clock_gettime;  // First, where the vDSO looks for it. May be 0.
  int32_t sentry_pid;
  int32_t memory_fd;
  Filter guest_filter;
  Filter control_filter;
  uint64_t fp_features;
  std::array<uint64_t, 505> instructions;
};
static_assert(sizeof(Constants) == STUB_VDSO - STUB_CONSTANTS);
static_assert(offsetof(Constants, sentry_pid) == CONSTANTS_SENTRY_PID);
static_assert(offsetof(Constants, memory_fd) == CONSTANTS_MEMORY_FD);
static_assert(offsetof(Constants, guest_filter) == CONSTANTS_GUEST_FILTER);

struct Order {
  int64_t number;
  std::array<uint64_t, 6> arguments;
};
static_assert(sizeof(Order) == ORDER_SIZE);

struct OrderPage {
  uint32_t sequence;  // A futex. The control thread starts on the list when it changes.
  int32_t waiter;     // The sentry thread to signal.
  uint32_t may_linger;
  alignas(64) std::array<Order, 72> list;
};
static_assert(sizeof(OrderPage) == STUB_REPORT - STUB_ORDERS);
static_assert(offsetof(OrderPage, waiter) == ORDERS_WAITER);
static_assert(offsetof(OrderPage, may_linger) == ORDERS_MAY_LINGER);
static_assert(offsetof(OrderPage, list) == ORDERS_LIST);

struct Report {
  int32_t error;
  int32_t pidfd;
  std::array<std::byte, 4088> output;
};
static_assert(sizeof(Report) == STUB_HOST_VDSO - STUB_REPORT);

// How a guest thread and its sentry thread take turns. See handoff.h.
struct Baton {
  uint32_t holder;               // A futex: a Side, perhaps with kSleeper.
  std::array<uint32_t, 2> cpus;  // Where each side last ran.
  uint64_t passed_at;            // By the time-stamp counter.
};

// Why a guest thread stopped, copied from the host's signal frame.
struct Trap {
  static constexpr int32_t kShortcut = -1;  // In place of a signal.

  int32_t signal;
  int32_t code;
  int32_t syscall_number;
  uint32_t architecture;
  uint64_t address;
  uint64_t trap_number;
  uint64_t error_code;
  uint64_t fp_offset;  // Where the thread's FpState lies in the mailbox.
};

// Every thread of the address space can write all of this at any time.
struct alignas(STUB_MAILBOX_SIZE) Mailbox {
  Baton baton;
  uint64_t lateness;    // Of the guest thread, in its last wait.
  uint8_t is_recalled;  // The sentry wants the thread to stop. A signal only makes it look.
  uint8_t may_yield;
  uint8_t load_fp;  // Resume with `fp`, and not with the state at the stop.
  Trap trap;
  Registers registers;
  FpState fp;
  Cargo cargo;
  // Signal frames go here, which is how the handler finds its mailbox. They nest four deep at most.
  std::array<std::byte, 15360> stack;
};
static_assert(sizeof(Mailbox) == STUB_MAILBOX_SIZE);
static_assert(offsetof(Mailbox, stack) + sizeof(Mailbox::stack) == sizeof(Mailbox));
static_assert(offsetof(Mailbox, is_recalled) == MAILBOX_IS_RECALLED);
static_assert(offsetof(Mailbox, registers) == MAILBOX_REGISTERS);

}  // namespace cordon::stub
