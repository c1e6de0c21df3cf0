#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/base/wire.h"

namespace cordon::control {

// Something that the user may want to know of, and that needs no answer.
struct Notice {
  enum class Kind : uint8_t {
    kExecuted,     // `subject` is the file.
    kUnsupported,  // `subject` is the syscall.
    kKilledForMemory,
    // Each of these is told once, and of no process.
    kOutOfTasks,
    kOutOfDisk,
    kOutOfHeap,
    kOutOfFiles,  // The host's descriptors, of which each large private file takes one.
  };

  // What a notice may hold. The rest is cut.
  static constexpr size_t kMaxText = 4096;
  static constexpr size_t kMaxArguments = 64;

  Kind kind = Kind::kExecuted;
  int32_t pid = 0;
  std::string program;  // The process's name.
  std::string subject;
  std::vector<std::string> arguments;  // With at most kMaxText bytes between them.
  bool is_cut = false;
  WIRE_FIELDS(kind, pid, program, subject, arguments, is_cut);
};

}  // namespace cordon::control
