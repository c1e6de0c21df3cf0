// Reads the input as steps of the sentry's threads.
#pragma once

#include <map>

#include "kvm/microvm/protocol/arguments.h"
#include "platform/base/cursor.h"
#include "tools/fuzz/targets/monitor/mock_memory.h"

namespace cordon::fuzz {

enum class Object { kFile, kSpace, kContext };
// Which handles are open, going by the results of the calls so far.
using OpenHandles = std::map<int64_t, Object>;

struct Step {
  platform::Stop::Reason reason = platform::Stop::Reason::kSyscall;
  uint32_t number = 0;
  std::array<uint64_t, 6> arguments{};
  bool must_fail = false;  // By protocol/calls.h, an argument is wrong.

  uint32_t pause = 0;  // Others run at the call's first, second or third slow point, or never.
  bool host_fails = false;
  bool arguments_change = false;
};

// A step is a byte for the call, a byte of mishaps, and a few for each argument. Low bytes give
// what a sound sentry would pass; high ones give edge cases, and the highest any 64 bits.
class Script {
 public:
  // Puts in `memory` the structures that a step's arguments point to.
  Script(Bytes input, MockMemory& memory, const OpenHandles& handles)
      : input_(input), memory_(memory), handles_(handles) {}

  [[nodiscard]] bool is_over() const { return input_.rest().empty(); }
  // Once it is over, each step ends its thread.
  Step next();

  struct Parameter;

 private:
  uint64_t argument(const Parameter& parameter);
  [[nodiscard]] bool is_allowed(const Parameter& parameter, uint64_t value) const;

  uint64_t number(uint64_t limit = UINT64_MAX);
  uint64_t handle(std::optional<Object> kind);
  Address address();
  Range pages();
  microvm::Change change();
  Address changes();
  Address packet();
  Address registers();
  Address fp_state();
  Address cargo();
  Address place(MutableBytes structure);

  Cursor input_;
  MockMemory& memory_;
  const OpenHandles& handles_;
  size_t change_count_ = 0;
};

}  // namespace cordon::fuzz
