// What other commands ask of a sandbox's launcher, over its control socket.
//
// A connection starts with one Call, which gets one Answer. After Join and Exec it stays, as the
// line between a command and the process that stands for it: events go out, SendSignal and Resize
// come in, and hanging up kills the command. Only the launcher's own user can connect. There are no
// versions, since a caller of another release has the launcher's binary take its place.
#pragma once

#include "tools/cordon/oci/config/allowance.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::oci::call {

// The descriptors in `stdio` are positions among the message's.
struct Exec {
  control::Command command;
  sandbox::Stdio stdio;
  WIRE_FIELDS(command, stdio);
};

// Adds a container, whose first command waits for Start. Its kin are named by their ids.
struct Join {
  sandbox::Container container;
  Exec first;
  std::string pids_of;
  std::string uts_of;
  std::string ipc_of;
  WIRE_FIELDS(container, first, pids_of, uts_of, ipc_of);
};

struct Start {
  WIRE_FIELDS();
};

// Asks for the container's first command.
struct Describe {
  WIRE_FIELDS();
};

struct Kill {
  int32_t signal = 0;
  bool reaches_all = false;
  WIRE_FIELDS(signal, reaches_all);
};

// Both of these are answered with Processes.
struct Pause {
  bool is_paused = false;
  WIRE_FIELDS(is_paused);
};
struct List {
  WIRE_FIELDS();
};

struct Call {
  using Body = std::variant<Exec, Join, Start, Describe, Kill, Pause, List, Allowance>;

  std::string container;
  Body body;
  WIRE_FIELDS(container, body);
};

struct Done {
  WIRE_FIELDS();
};
struct Refusal {
  std::string reason;
  WIRE_FIELDS(reason);
};
// Among the events after Join: this process stands for an exec in that container.
struct Follower {
  int32_t pid = 0;
  WIRE_FIELDS(pid);
};
using Answer = std::variant<Done, Refusal, control::Command, control::Event, Follower>;

using Remark = std::variant<control::SendSignal, control::Resize>;

// Engines know a late kill by these words.
inline constexpr const char* kNotRunning = "container not running";

}  // namespace cordon::oci::call
