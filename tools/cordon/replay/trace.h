// A program that is ready to be replayed, and what became of it.
#pragma once

#include "tools/fuzz/program/script.h"

namespace cordon::replay {

// Each vector has an element for each call.
struct Script {
  program::Program program;
  std::vector<program::Step> steps;
  std::vector<std::string_view> omissions;  // Why the call is left out. Empty if it is not.
  // It runs with only what both Cordon and the jail on Linux can give.
  bool is_for_comparison = false;
};

struct Fate {
  enum class Kind : uint8_t {
    kNotReached,
    kNoTask,    // Skipped: its task has died, or never was.
    kTaskBusy,  // Skipped: an earlier call has not returned.
    kUnderWay,  // When the replay was cut short.
    kBlocked,   // To the end.
    kDied,
    kReturned,
  };

  Kind kind = Kind::kNotReached;
  int64_t result = 0;
  bool has_blocked = false;
  bool was_interrupted = false;
  int signal = 0;  // That killed its task, if that is known.
  // After a success, the start of each of Step::outputs.
  std::vector<std::vector<std::byte>> outputs;

  [[nodiscard]] bool has_failed() const { return result < 0 && result >= -4095; }
  [[nodiscard]] bool has_succeeded() const { return kind == Kind::kReturned && !has_failed(); }
};

struct Trace {
  enum class End : uint8_t { kFinished, kCutShort, kSentryDied };

  std::vector<Fate> fates;
  bool has_started = false;
  End end = End::kFinished;
  std::string reason;  // For any other end.
};

}  // namespace cordon::replay
