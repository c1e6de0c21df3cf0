// Syscalls, memory and a handler. A program may wreck what the C library relies on, %fs included,
// so this uses none of it.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tools/fuzz/program/runtime/layout.h"

static long call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
// Arguments that are left out are 0. An error is returned as minus its number.
#define sys(...) call(SEVEN(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))
#define SEVEN(n, a, b, c, d, e, f, ...) \
  n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define FAILED(result) ((unsigned long)(result) >= -4095UL)

// A byte at a time, so that a copy which overlaps its source repeats it.
static void put(long to, const void* from, long size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// A handler that returns to what faulted would go round for ever.
static volatile int faults;
static void handler(int signal) {
  const int is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL;
  if (is_fault && ++faults > 3) sys(SYS_kill, sys(SYS_getpid), SIGKILL);
}

static void map(long start, long size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  if (sys(SYS_mmap, start, size, PROT_READ | PROT_WRITE, flags, -1) != start)
    sys(SYS_exit_group, 125);
}

static void prepare_process(void) {
  map(kCodeStart, 4096);
  map(kScratchStart, kScratchSize);
  map(kStacksStart, kMemoryEnd - kStacksStart);
  const long target = (long)handler;
  put(kCodeStart, "\6", 1);  // No instruction.
  put(kCodeStart + 1, (void*)kCodeStart, 4095);
  put(kHandlerStart, "\x48\xb8........\xff\xe0", 12);  // mov $target, %rax; jmp *%rax
  put(kHandlerStart + 2, &target, 8);
  put(kRestorerStart, "\xb8\x0f\0\0\0\x0f\x05", 7);  // mov $SYS_rt_sigreturn, %eax; syscall
  sys(SYS_mprotect, kCodeStart, 4096, PROT_READ | PROT_EXEC);
  const long action[] = {kHandlerStart, 0x04000000 /* SA_RESTORER */, kRestorerStart, 0};
  sys(SYS_rt_sigaction, kImpatience, action, 0, 8);
}
