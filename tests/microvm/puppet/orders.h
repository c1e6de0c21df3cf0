// What a test can have the puppet do. The puppet is loaded in the sentry's place. Each of its
// threads takes orders from a socket of its own, one to a packet, and answers each.
#pragma once

#include <array>
#include <cstdint>

#include "kvm/microvm/protocol/boot.h"

namespace cordon::microvm::puppet {

using Arguments = std::array<uint64_t, 6>;

inline constexpr uint64_t kArenaSize = 4 * kMaxTransfer;
inline constexpr uint64_t kMaxData = 4096;

// The first thread sends this before it takes orders.
struct Greeting {
  Boot boot;
  Address boot_page;
  Address arena;         // Zeros for the test to use.
  Address thread_entry;  // Takes the handle of a socket in rdi.
};

enum class Verb : uint64_t {
  kCall,         // A `syscall` instruction.
  kForeignCall,  // `int 0x80`.
  kRepeat,       // kCall, `count` times. The answer's data is a `Tally`.
  kLoad,         // (address) `count` bytes.
  kStore,        // (address) `count` bytes.
  kFlip,         // (word, one, other, stop) Stores each in turn until the word `stop` is not 0.
  kJump,         // (address)
  kHalt,
  kWritePort,
};

struct Order {
  Verb verb;
  uint64_t number;
  Arguments arguments;
  uint64_t count;
  std::array<uint8_t, kMaxData> data;
};

// How often each result came. Unused rows have no count.
struct Tally {
  struct Row {
    int64_t result;
    uint64_t count;
  };
  std::array<Row, kMaxData / sizeof(Row)> rows;
};

struct Answer {
  int64_t result;
  union {
    std::array<uint8_t, kMaxData> data;
    Tally tally;
  };
};

}  // namespace cordon::microvm::puppet
