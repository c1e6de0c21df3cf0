// The guest's memory and limits, as in tools/fuzz/program/guest.h.
#pragma once

enum {
  kCodeStart = 0x10000000,
  kHandlerStart = 0x10000800,
  kRestorerStart = 0x10000810,
  kScratchStart = 0x20000000,
  kScratchSize = 0x10000,
  kStacksStart = 0x30000000,  // Data and buffers follow the stacks.
  kStackSize = 0x10000,
  kMemoryEnd = 0x32500000,
  kImpatience = 64,  // The signal that ends a call which blocks.
  kNoValue = -4095,
};
