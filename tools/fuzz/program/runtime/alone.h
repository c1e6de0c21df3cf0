// A program with one task needs no director: a timer interrupts a call that blocks.
#pragma once

#include <time.h>

#include "tools/fuzz/program/runtime/calls.h"

static int new_timer(int signal) {
  const struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
  int timer = -1;
  sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);
  return timer;
}

static void set_timer(int timer, long milliseconds) {
  const struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000};
  const struct itimerspec setting = {time, time};
  sys(SYS_timer_settime, timer, 0, &setting);
}

static int impatience;

// Gives the next call so many milliseconds.
static inline void allow(long milliseconds) {
  faults = 0;
  set_timer(impatience, milliseconds);
}

static void begin_alone(void) {
  prepare_process();
  impatience = new_timer(kImpatience);
  set_timer(new_timer(SIGKILL), 30000);
}
