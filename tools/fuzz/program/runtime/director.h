// Hands out the steps. Each starts when every task has returned, blocked or died, which the tasks'
// states in /proc tell. If a blocked task is due again, it is given a little time and then a
// signal, and if it still has not returned the new step is skipped.
#pragma once

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>

#include "tools/fuzz/program/runtime/tasks.h"

// In milliseconds. The first is counted in naps while no task runs, so load only stretches it.
enum { kPatience = 50, kLongestRun = 5000 };
enum { kStaysBlocked = 1, kStaysRunning };  // How a task is stuck.

static long proc_directory;

static void nap(long microseconds) {
  const struct timespec time = {0, microseconds * 1000};
  sys(SYS_nanosleep, &time);
}

static long now(void) {
  struct timespec time = {0, 0};
  sys(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

// The letter in /proc/TID/stat. Z if it has gone.
static char state_of(int tid) {
  char text[64];
  char* path = text + 16;
  put((long)path, "/stat", 6);
  for (unsigned rest = (unsigned)tid; rest != 0; rest /= 10) *--path = (char)('0' + rest % 10);
  const long fd = sys(SYS_openat, proc_directory, path, O_RDONLY);
  long size = fd < 0 ? fd : sys(SYS_read, fd, text, sizeof text);
  if (fd >= 0) sys(SYS_close, fd);
  if (size == -ENOENT || size == -ESRCH) return 'Z';
  for (size -= 3; size > 0; --size) {
    if (text[size] == ')') return text[size + 2] == 'X' ? 'Z' : text[size + 2];
  }
  return 'R';
}

static int is_alive(int task) {
  return board->actors[task].tid != 0 && !board->actors[task].is_dead;
}

static int is_busy(int task) { return is_alive(task) && open_turn(task); }

static int is_running(int task) {
  volatile struct Actor* actor = &board->actors[task];
  if (!is_alive(task)) return 0;
  volatile struct Turn* turn = open_turn(task);
  const int is_starting = actor->process == 0 || is_in_exec(task) || (turn && turn->phase < kBegun);
  const int execs = is_in_exec(task);
  char state = state_of(actor->tid);
  if (state == 'Z' && execs) state = state_of(actor->process);  // A thread takes its leader's id.
  if (state == 'Z') actor->is_dead = 1;
  if (state == 'Z' || state == 'T' || actor->is_stuck == kStaysRunning) return 0;
  // Linux shows vfork's wait as D.
  if (turn && turn->new_task != 0) return state == 'R' || !board->actors[turn->new_task].process;
  return is_starting || state != 'S';
}

static void reap_orphans(void) {
  int status = 0;
  for (long pid; (pid = sys(SYS_wait4, -1, &status, WNOHANG | __WALL)) > 0;) {
    for (int task = 0; task < kBoardTasks; ++task) {
      if (board->actors[task].process == pid) board->actors[task].signal = status & 0x7f;
    }
  }
}

// A child may not have run yet when its parent returns.
static void note_children(void) {
  for (int step = 0; step < board->turn_count; ++step) {
    volatile struct Turn* turn = &board->turns[step];
    if (turn->new_task == 0 || turn->phase != kReturned || turn->result <= 0) continue;
    int* tid = (int*)&board->actors[turn->new_task].tid;
    __sync_bool_compare_and_swap(tid, 0, (int)turn->result);
  }
}

// One task can wake another that has just been looked at, so all must be at rest twice running.
static void settle(void) {
  const long end = now() + kLongestRun;
  for (long calm = 0, pause = 20; calm < 2;) {
    int alive = 0, running = 0;
    for (int task = 0; task < kBoardTasks; ++task) {
      alive += is_alive(task);
      if (!is_running(task)) continue;
      ++running;
      volatile struct Turn* turn = open_turn(task);
      if (turn && turn->number == kCompute) continue;  // That ends by itself.
      if (now() > end) board->actors[task].is_stuck = kStaysRunning;
    }
    note_children();
    reap_orphans();
    calm = running != 0 ? 0 : calm + 1;
    if (running != 0 || (calm == 1 && alive > 1)) nap(pause);
    if (pause < 2000) pause += pause / 2;
  }
  for (int task = 0; task < kBoardTasks; ++task) {
    volatile struct Turn* turn = open_turn(task);
    if (turn) *(is_alive(task) ? &turn->has_blocked : &turn->has_died) = 1;
  }
}

static void await_return(int task, long milliseconds) {
  for (; milliseconds > 0 && is_busy(task); milliseconds -= 2) {
    nap(2000);
    settle();
  }
}

static void give_time(int task) {
  volatile struct Turn* turn = open_turn(task);
  if (!turn || board->actors[task].is_stuck) return;
  await_return(task, turn->timeout != 0 ? turn->timeout + kLongestRun : kPatience);
}

static void assign(int step) {
  volatile struct Turn* turn = &board->turns[step];
  const int task = turn->task;
  volatile struct Actor* actor = &board->actors[task];
  give_time(task);
  if (is_busy(task)) {
    board->turns[actor->posted - 1].was_interrupted = 1;
    sys(SYS_tkill, actor->tid, kImpatience);
    await_return(task, actor->is_stuck ? 2 : kPatience);
  }
  if (!is_alive(task) || is_busy(task)) {
    if (is_busy(task) && !actor->is_stuck) actor->is_stuck = kStaysBlocked;
    turn->has_died = !is_alive(task);
    turn->phase = kSkipped;
    return;
  }
  actor->is_stuck = 0;
  turn->phase = kPosted;
  actor->posted = step + 1;
  sys(SYS_futex, &actor->posted, FUTEX_WAKE, 1);
  settle();
  // Whether a fatal signal comes just before the return or just after it is a race.
  turn->has_died = !is_alive(task);
}

// It leads a session, whose terminal nobody types on.
static void start_first_task(void) {
  const int unlocked = 0;
  const long master = sys(SYS_open, "/dev/ptmx", O_RDWR | O_NOCTTY);
  sys(SYS_ioctl, master, TIOCSPTLCK, &unlocked);
  const long pid = sys(SYS_fork);
  if (pid < 0) sys(SYS_exit_group, 125);
  if (pid == 0) {
    sys(SYS_setsid);
    sys(SYS_ioctl, sys(SYS_ioctl, master, TIOCGPTPEER, O_RDWR | O_NOCTTY), TIOCSCTTY);
    sys(SYS_close_range, 3, ~0U);
    prepare_process();
    become(0);
  }
  board->actors[0].tid = (int)pid;
  // Linux would hang the terminal up when the program closes its last descriptor for it.
  sys(SYS_ioctl, master, TIOCGPTPEER, O_RDWR | O_NOCTTY);
  sys(SYS_close_range, 0, 2);
}

static void direct(void) {
  for (int index = 0; index < kBoardVariables; ++index) board->variables[index] = kNoValue;
  proc_directory = sys(SYS_open, "/proc", O_RDONLY | O_DIRECTORY);
  start_first_task();
  settle();
  for (int step = 0; step < board->turn_count; ++step) {
    if (board->turns[step].number != kNoCall) assign(step);
  }
  for (int task = 0; task < kBoardTasks; ++task) give_time(task);
  board->is_finished = 1;
  sys(SYS_exit_group, 0);
}
