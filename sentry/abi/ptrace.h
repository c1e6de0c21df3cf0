// What ptrace exchanges with a tracer.
#pragma once

#include <array>
#include <cstdint>

namespace cordon::sentry {

// Linux's user_regs_struct.
struct UserRegisters {
  uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
  int64_t call_number;
  uint64_t rip, cs, rflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};
static_assert(sizeof(UserRegisters) == 216);

// Places in Linux's struct user, which starts with those.
inline constexpr uint64_t kFirstDebugRegister = 848;
inline constexpr uint64_t kUserAreaSize = 912;

// For PTRACE_GET_SYSCALL_INFO.
struct TracedCall {
  uint32_t stop;
  uint32_t architecture;
  uint64_t instruction_pointer;
  uint64_t stack_pointer;
  // The number, the arguments and a filter's data; or the result and whether it is an error.
  std::array<uint64_t, 8> details;
};
static_assert(sizeof(TracedCall) == 88);

// For PTRACE_PEEKSIGINFO.
struct SignalSelection {
  uint64_t first;
  uint32_t flags;
  int32_t count;
};

}  // namespace cordon::sentry
