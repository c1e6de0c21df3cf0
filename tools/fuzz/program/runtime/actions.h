// What a program can do besides syscalls.
#pragma once

#include <time.h>

#include "tools/fuzz/program/runtime/calls.h"

static inline long touch(long address) { return *(volatile unsigned char*)address; }

static inline long store(long address, long value) {
  *(volatile int*)address = (int)value;
  return 0;
}

static inline long milliseconds_used(void) {
  struct timespec used = {0, 0};
  sys(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

// For two seconds at most.
static inline long compute(long milliseconds) {
  milliseconds &= 0xffff;
  const long end = milliseconds_used() + (milliseconds < 2000 ? milliseconds : 2000);
  while (milliseconds_used() < end) {
    for (volatile int turn = 0; turn < 100000; ++turn) continue;
  }
  return 0;
}

static inline long int80(void) {
  long result = 20;  // getpid
  __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
  return result;
}

static inline long return_to(long frame) {
  __asm__ volatile("mov %0, %%rsp; syscall; ud2" : : "r"(frame), "a"(SYS_rt_sigreturn) : "memory");
  __builtin_unreachable();
}
