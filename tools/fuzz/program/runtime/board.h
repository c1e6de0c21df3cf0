// What the director and the tasks share. It is in a file, so that a task finds it again after exec.
#pragma once

#define BOARD_PATH "/bin/board"

enum { kBoardStart = 0x08000000, kBoardTasks = 16, kBoardSteps = 256, kBoardVariables = 512 };
enum { kWaiting, kSkipped, kPosted, kBegun, kReturned };  // The phases of a turn.
enum { kNoCall = -1, kTouch = 0x10000, kStore, kCompute, kInt80, kReturnTo };  // Besides syscalls.

// One step, and what became of it.
struct Turn {
  int number;    // Or kNoCall, if it is left out.
  int task;      //
  int new_task;  // If not 0, the child that it makes is this one.
  int timeout;   // In milliseconds, if the call will soon end by itself.
  int phase;
  int has_blocked;
  int was_interrupted;
  int has_died;
  long result;
};

struct Actor {
  int tid;      // 0 until it has started.
  int process;  // 0 until it takes steps.
  int posted;   // Its latest turn, plus 1. A futex.
  int is_dead;
  int is_stuck;  // The director has waited for its latest turn in vain.
  int signal;    // That killed it, if the director was told.
};

struct Board {
  int turn_count;
  int is_finished;
  struct Actor actors[kBoardTasks];
  struct Turn turns[kBoardSteps];
  long variables[kBoardVariables];
};
