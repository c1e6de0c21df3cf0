// The tasks that make a program's calls, each when the director posts it.
#pragma once

#include <fcntl.h>

#include <linux/futex.h>

#include "tools/fuzz/program/runtime/board.h"
#include "tools/fuzz/program/runtime/calls.h"

#define board ((volatile struct Board*)kBoardStart)

// Makes the call of one step.
static long perform(int step);

static int map_board(void) {
  const long fd = sys(SYS_open, BOARD_PATH, O_RDWR);
  if (fd < 0) return 0;
  const long size = sys(SYS_lseek, fd, 0, SEEK_END);
  const long start =
      sys(SYS_mmap, kBoardStart, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd);
  sys(SYS_close, fd);
  return start == kBoardStart;
}

// The turn that has been posted to a task and has not returned, or null.
static volatile struct Turn* open_turn(int task) {
  const int posted = board->actors[task].posted;
  return posted != 0 && board->turns[posted - 1].phase != kReturned ? &board->turns[posted - 1] : 0;
}

static int is_in_exec(int task) {
  volatile struct Turn* turn = open_turn(task);
  return turn && turn->phase == kBegun &&
         (turn->number == SYS_execve || turn->number == SYS_execveat);
}

static void serve(int task) {
  volatile struct Actor* self = &board->actors[task];
  self->tid = (int)sys(SYS_gettid);
  self->process = (int)sys(SYS_getpid);
  if (is_in_exec(task)) open_turn(task)->phase = kReturned;
  for (;;) {
    const int posted = self->posted;
    if (posted == 0 || board->turns[posted - 1].phase != kPosted) {
      sys(SYS_futex, &self->posted, FUTEX_WAIT, posted);
      continue;
    }
    volatile struct Turn* turn = &board->turns[posted - 1];
    faults = 0;
    turn->phase = kBegun;
    turn->result = perform(posted - 1);
    turn->phase = kReturned;
  }
}

#define STACK_OF(task) (kStacksStart + ((task) + 1L) * kStackSize)

static void become(int task) {
  __asm__ volatile("mov %0, %%rsp; call *%1" : : "r"(STACK_OF(task)), "r"(serve), "D"(task));
  __builtin_unreachable();
}

// Whatever stack clone was given, the child moves to its own before it touches any.
static inline long call_and_start(int task, long number, long a, long b, long c, long d, long e,
                                  long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile(
      "syscall; test %%rax, %%rax; jnz 1f; mov %[stack], %%rsp; mov %[task], %%edi; "
      "call *%[serve]; 1:"
      : "+a"(number)
      : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8),
        "r"(r9), [stack] "r"(STACK_OF(task)), [task] "r"(task), [serve] "b"(serve)
      : "rcx", "r11", "memory");
  return number;
}
#define start(task, ...) call_and_start(task, SEVEN(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))

// Returns only if this process is no task that has just exec'd the guest again.
static void resume_after_exec(void) {
  const long process = sys(SYS_getpid);
  for (int task = 0; task < kBoardTasks; ++task) {
    if (board->actors[task].process != process || !is_in_exec(task)) continue;
    for (int other = 0; other < kBoardTasks; ++other) {
      if (board->actors[other].process == process) board->actors[other].is_dead = other != task;
    }
    prepare_process();
    become(task);
  }
}
