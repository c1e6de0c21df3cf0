// The steps of script.h, as the guest reads them. In the board's file, a Recipe for each turn
// follows the Board. Offsets are from the start of that file.
#pragma once

enum { kNoVariable = -1 };

struct Sum {
  unsigned long constant;
  long variable;
};

// An integer in the guest's memory.
struct Cell {
  long address;
  long size;
  long is_signed;
  struct Sum sum;
};

// Bytes that are both in the guest's memory and in the file.
struct Copy {
  long address;
  long size;
  long offset;
};

struct Array {
  long count;
  long offset;
};

struct Recipe {
  struct Sum arguments[6];
  struct Copy data;
  struct Array inputs;    // Of Cell.
  struct Array captures;  // Of Cell.
  struct Array outputs;   // Of Copy.
  long result;            // A variable.
};
