// /bin/guest: as pid 1 the director, and otherwise a task that has exec'd. It reads its steps from
// the board, where a reproducer has them compiled in.
#include <linux/prctl.h>

#include "tools/cordon/replay/guest/recipe.h"
#include "tools/fuzz/program/runtime/actions.h"
#include "tools/fuzz/program/runtime/director.h"

static void* in_file(long offset) { return (char*)kBoardStart + offset; }

static long value_of(struct Sum sum) {
  return (long)(sum.constant + (sum.variable == kNoVariable ? 0 : board->variables[sum.variable]));
}

static long make_call(int number, int new_task, const long* a) {
  switch (number) {
    case kTouch: return touch(a[0]);
    case kStore: return store(a[0], a[1]);
    case kCompute: return compute(a[0]);
    case kInt80: return int80();
    case kReturnTo: return return_to(a[0]);
  }
  if (new_task != 0) return start(new_task, number, a[0], a[1], a[2], a[3], a[4], a[5]);
  return sys(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static void gather(const struct Recipe* recipe) {
  const struct Cell* cell = in_file(recipe->captures.offset);
  for (long left = recipe->captures.count; left > 0; --left, ++cell) {
    unsigned long value = 0;
    put((long)&value, (void*)cell->address, cell->size);
    const long spare = 64 - 8 * cell->size;
    board->variables[cell->sum.variable] =
        cell->is_signed ? (long)(value << spare) >> spare : (long)value;
  }
  const struct Copy* copy = in_file(recipe->outputs.offset);
  for (long left = recipe->outputs.count; left > 0; --left, ++copy) {
    put((long)in_file(copy->offset), (void*)copy->address, copy->size);
  }
}

// Only CAP_SYS_PTRACE, which a comparison lacks, reaches the memory and descriptors of a process
// that is not dumpable. The first task inherits that from the director, and undoes it.
static int is_hidden;

static void set_hidden(int value) {
  if (sys(SYS_prctl, PR_SET_DUMPABLE, !value) != 0) sys(SYS_exit_group, 125);
  is_hidden = value;
}

static long perform(int step) {
  if (is_hidden) set_hidden(0);
  const struct Recipe* recipe = (struct Recipe*)in_file(sizeof(struct Board)) + step;
  put(recipe->data.address, in_file(recipe->data.offset), recipe->data.size);
  const struct Cell* cell = in_file(recipe->inputs.offset);
  for (long left = recipe->inputs.count; left > 0; --left, ++cell) {
    const long value = value_of(cell->sum);
    put(cell->address, &value, cell->size);
  }
  long arguments[6];
  for (int index = 0; index < 6; ++index) arguments[index] = value_of(recipe->arguments[index]);

  volatile struct Turn* turn = &board->turns[step];
  const int has_variable = recipe->result != kNoVariable;
  if (has_variable && is_in_exec(turn->task)) board->variables[recipe->result] = 0;
  const long result = make_call(turn->number, turn->new_task, arguments);
  if (has_variable) board->variables[recipe->result] = result;
  if (!FAILED(result)) gather(recipe);
  return result;
}

__attribute__((force_align_arg_pointer)) void enter(void) {
  if (map_board()) {
    if (sys(SYS_getpid) == 1) {
      set_hidden(1);
      direct();
    }
    resume_after_exec();
  }
  sys(SYS_exit_group, 125);
}
