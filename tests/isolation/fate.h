// What a filter does to a call. Each is made in a forked child, with arguments that name nothing,
// so that it would be harmless even if the filter let it through.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <string>

#include <gtest/gtest.h>

#include "platform/base/function_ref.h"
#include "platform/jail/seccomp.h"

namespace cordon::jail {

inline constexpr int64_t kNothing = -1;      // As a descriptor.
inline constexpr int64_t kNobody = 1 << 30;  // As a pid: above any pid_max.

struct Call {
  const char* name;
  int64_t number;
  std::array<int64_t, 6> arguments{};
};
#define CALL(name, ...) (Call{#name "(" #__VA_ARGS__ ")", SYS_##name, {__VA_ARGS__}})

enum Stage { kNotConfined, kConfined, kReturned };

// "killed" only if SIGSYS came during `action`, and neither before nor after it.
inline std::string fate(const Program& program, FunctionRef<void()> action) {
  auto* stage = static_cast<volatile Stage*>(
      mmap(nullptr, sizeof(Stage), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    const bool has_pid = program.placeholder_count != 0;
    if ((has_pid ? program.install({kNobody}) : program.install()).ok()) {
      *stage = kConfined;
      action();
      *stage = kReturned;
    }
    __builtin_trap();  // The one way out that every filter leaves.
  }
  int status = 0;
  waitpid(child, &status, 0);
  const Stage reached = *stage;
  munmap(const_cast<Stage*>(stage), sizeof(Stage));
  if (reached == kConfined && WTERMSIG(status) == SIGSYS) return "killed";
  if (reached == kReturned && WTERMSIG(status) == SIGILL) return "returned";
  return "stage " + std::to_string(reached) + ", status " + std::to_string(status);
}

inline void expect_fate(const Program& program, const char* expected,
                        std::initializer_list<Call> calls) {
  for (const Call& call : calls) {
    const auto& a = call.arguments;
    EXPECT_EQ(fate(program, [&] { syscall(call.number, a[0], a[1], a[2], a[3], a[4], a[5]); }),
              expected)
        << program.name << ": " << call.name;
  }
}

}  // namespace cordon::jail
