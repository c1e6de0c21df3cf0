// What lies in the stub's pages. Freestanding: both the stub and the sentry include this.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/base/cpu_state.h"
#include "platform/stub/layout.h"

namespace cordon::stub {

// The guest threads' filter tells the stub's calls from the guest's by the high half of this.
inline constexpr uint64_t kBase = 0x7fff'0000'0000;
inline constexpr uint64_t kEnd = 0x7fff'ffff'f000;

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
  std::array<uint64_t, 506> instructions;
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
  alignas(64) std::array<Order, 72> list;
};
static_assert(sizeof(OrderPage) == STUB_REPORT - STUB_ORDERS);
static_assert(offsetof(OrderPage, waiter) == ORDERS_WAITER);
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
  int32_t signal;
  int32_t code;
  int32_t syscall_number;
  uint32_t architecture;
  uint64_t address;
  uint64_t trap_number;
  uint64_t error_code;
  uint64_t fp_offset;  // Where the frame's FpState lies in the mailbox.
};

// Every thread of the address space can write all of this at any time.
struct alignas(STUB_MAILBOX_SIZE) Mailbox {
  Baton baton;
  uint64_t may_yield;
  uint64_t lateness;  // Of the guest thread, in its last wait.
  uint64_t load_fp;   // Resume with `fp`, and not with the state at the trap.
  alignas(64) Trap trap;
  Registers registers;
  FpState fp;
  // Signal frames go here, which is how the handler finds its mailbox.
  alignas(64) std::array<std::byte, 12800> stack;
};
static_assert(sizeof(Mailbox) == STUB_MAILBOX_SIZE);

}  // namespace cordon::stub
