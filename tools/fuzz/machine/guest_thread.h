// The guest of the in-process machine. It has no instructions: where the instruction pointer is
// says what it does next. So all its state is in its registers and on its stack, and signals,
// restarts and fork work on it as on any program.
#pragma once

#include "tools/fuzz/machine/address_space.h"
#include "tools/fuzz/machine/scheduler.h"
#include "tools/fuzz/program/script.h"

namespace cordon::fuzz {

// One of a program's tasks. It outlasts an exec, as its host thread does.
struct Actor {
  uint32_t index = 0;
  Scheduler::Thread* thread = nullptr;
  std::unique_ptr<platform::Parker> parker;
  int32_t tid = 0;
  const program::Step* step = nullptr;  // Until it returns.
  bool has_begun = false;
  uint32_t faults = 0;  // Since it was given a step.

  [[nodiscard]] bool is_alive() const { return thread != nullptr && !thread->fiber.is_done(); }
  [[nodiscard]] bool is_busy() const { return is_alive() && step != nullptr; }
};

// What guest threads need of whoever hands out the steps.
class Stage {
 public:
  virtual ~Stage() = default;

  // The actor that the current thread is. A new thread is the child that has this index.
  virtual Actor& actor(uint64_t index_if_new) = 0;
  [[nodiscard]] virtual uint64_t value_of(const program::Operand& operand) const = 0;
  virtual void note_return(const program::Step& step, uint64_t result,
                           platform::AddressSpace& space) = 0;
};

std::unique_ptr<platform::Context> create_guest_thread(Scheduler& scheduler, Stage& stage,
                                                       SimulatedSpace& space);

inline constexpr FpLayout kFpLayout{.features = 7, .size = 832, .mxcsr_mask = 0xffff};

}  // namespace cordon::fuzz
