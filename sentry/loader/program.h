// The first half of exec: everything that can fail and leave the caller running.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sentry/loader/elf.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

struct Executable {
  FileRef file;
  ElfImage image;
};

struct Program {
  std::string name;  // As the caller spelled it.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  // The name is a descriptor's, and that closes on exec, so an interpreter could not open it.
  bool name_will_vanish = false;

  // prepare_program fills in the rest.
  Executable executable;
  std::optional<Executable> loader;
  std::string last_interpreter;  // The last that it turned to, and so the one to blame.
};

inline constexpr size_t kMaxArgumentSize = 128 * 1024;
// How many bytes the arguments and the environment may take, with their pointers.
uint64_t argument_space(const Task& task);

// Follows `file` through any "#!" lines to an ELF executable and its dynamic loader.
Result<void> prepare_program(Task& task, Program& program, FileRef file);

}  // namespace cordon::sentry
