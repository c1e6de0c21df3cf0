// Starting the processes that are measured, and looking at them from outside.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::bench {

using Command = std::vector<std::string>;
Command operator+(Command first, const Command& second);

int count_cores();

// A process whose stdout is read by this one. If it is still there at the end, it is told to stop.
class Child {
 public:
  enum class Input { kNone, kPipe };

  static Outcome<Child> start(const Command& command, Input input = Input::kNone);
  Child(Child&& other) noexcept;
  ~Child();

  // These are for one that has a pipe.
  Outcome<void> write_line(const std::string& line);
  void end_input() { input_ = {}; }

  // Without the newline. Empty at the end of the output.
  std::string read_line();
  // Fails unless the exit status is 0.
  Outcome<void> wait();
  [[nodiscard]] bool has_ended() const;

 private:
  struct Pipe {
    static Outcome<Pipe> create();

    UniqueFd reader;
    UniqueFd writer;
  };

  Child(std::string name, pid_t pid, Pipe input, UniqueFd output)
      : name_(std::move(name)), pid_(pid), input_(std::move(input)), output_(std::move(output)) {}

  std::string name_;
  pid_t pid_;
  Pipe input_;  // With its reader kept here, writing to a dead child raises no SIGPIPE.
  UniqueFd output_;
};

// Runs `command` to its end, and gives the first line that it printed.
Outcome<std::string> run(const Command& command);

// These count on this process being a subreaper.
void kill_descendants();
void reap_descendants();

// The proportional set size, in bytes, of every process below this one.
Outcome<uint64_t> memory_of_descendants();

// How often each thread of every process below this one has left a CPU, by its id.
using Switches = std::map<pid_t, uint64_t>;
Outcome<Switches> switches_of_descendants();
// A thread that has ended meanwhile counts once.
uint64_t switches_between(const Switches& before, const Switches& after);

}  // namespace cordon::bench
