// A sandbox, as its launcher sees it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gofer/server/config.h"
#include "netstack/gateway/policy/config.h"
#include "platform/base/result.h"
#include "platform/jail/user_namespace.h"
#include "sentry/control/protocol.h"
#include "tools/cordon/sandbox/isolation.h"
#include "tools/cordon/sandbox/limits.h"
#include "tools/cordon/sandbox/ways_out.h"

namespace cordon::sandbox {

// Call this first in main. If the process was started as one of a sandbox's roles, it plays that
// role and never returns.
void run_role_if_asked(int argc, char** argv);

// A host directory or regular file. Whether it is writable follows from how it is mounted.
using HostPath = gofer::Export;

struct Container {
  std::string host_name;
  // Where large private files go, without a name. If empty, they stay in memory.
  std::string scratch_directory;
  // The gofer lets an export be written only if it is mounted kReadWrite, or is a Store's.
  std::vector<HostPath> exports;
  std::vector<control::Mount> mounts;
  bool tells_of_writes = false;
  bool asks = false;
  control::Kinship kinship;
  // If set, the gofer is root there, and the guest's ids are that namespace's.
  std::optional<jail::UserNamespace> user_namespace;
  WIRE_FIELDS(host_name, scratch_directory, exports, mounts, tells_of_writes, asks, kinship,
              user_namespace);

  // Appends to both lists.
  void mount_host(HostPath source, std::string target, control::Sharing sharing);
};

// The descriptors are borrowed for the call. Close a pipe's end after it, so that the guest's close
// is the last.
struct Stdio {
  struct Stream {
    control::Stream::Kind kind = control::Stream::Kind::kNull;
    // kHostFile: a regular file. kHostPipe: a non-blocking end of a pipe. Streams with the same
    // number here are one open file.
    int fd = -1;
    uint32_t access = 2;  // For kNull and kTerminal: O_RDONLY, O_WRONLY or O_RDWR.
    WIRE_FIELDS(kind, fd, access);
  };

  std::vector<Stream> streams = std::vector<Stream>(3);
  std::optional<control::Terminal> terminal;
  int terminal_socket = -1;  // One end of a Unix stream socket pair, non-blocking.
  WIRE_FIELDS(streams, terminal, terminal_socket);
};

// The answer to WaysOut::finish. The gateway has gone, and its last Report has been given.
struct NetworkFinished {};

// Declared only for its type: `variant`, with more alternatives.
template <class... More, class... Alternatives>
std::variant<Alternatives..., More...> extended(const std::variant<Alternatives...>& variant);

// Each of the sentry's events, and those that the control channel cannot carry.
using Event = decltype(extended<gateway::Report, gofer::Notice, NetworkFinished>(control::Event()));

// What it takes to attend to a running command.
class Line {
 public:
  virtual ~Line() = default;

  // If the sentry has gone these do nothing, and `next_event` says why.
  virtual void signal(const control::SendSignal& request) = 0;
  virtual void resize(const control::Resize& request) = 0;
  // Stops the sentry and every guest, or lets them go on. The limit on time still counts.
  virtual void hold(bool held) = 0;

  // When this polls readable, call `next_event` until it gives nothing.
  [[nodiscard]] virtual int fd() const = 0;
  // The event's ids are known, its numbers are in range, and a Changes has as many trees as were
  // asked for. Its text is still a role's, so show it only through log_line or printable. What
  // a role writes to its stderr comes as a LogLine. A failure means that the sentry, its monitor or
  // a gofer has died or has broken the protocol, and that the sandbox has been killed.
  virtual Outcome<std::optional<Event>> next_event() = 0;
};

// Use it on the main thread. No call waits for the sentry's answer.
class Sandbox : public Line {
 public:
  // Starts the sentry, which gets ready while the caller goes on. A tier that cannot start says
  // why, here or by `next_event`, and no other is tried.
  static Outcome<std::unique_ptr<Sandbox>> start(Isolation isolation,
                                                 control::Configuration configuration,
                                                 const Limits& limits = {});
  // Kills the sandbox. Afterwards none of its processes is left.
  ~Sandbox() override = default;

  virtual WaysOut& ways_out() = 0;

  // Starts a gofer for it.
  virtual Outcome<control::ContainerId> create_container(const Container& container) = 0;
  virtual Outcome<control::CommandId> spawn(control::ContainerId container,
                                            const control::Command& command, const Stdio& stdio,
                                            bool is_held = false) = 0;
  // If the sentry has gone this does nothing, and `next_event` says why.
  using Order = std::variant<control::Release, control::ListChanges, control::ListProcesses,
                             control::Pause, control::RemoveContainer>;
  virtual void order(const Order& order) = 0;
  // `sockets` are the sentry's ends, and are borrowed for the call. The replies are not checked.
  virtual void start_errand(const control::Errand& request, std::span<const int> sockets) = 0;
  // For a sandbox whose limits the host enforces. Only the sizes and limits are taken.
  virtual void reconfigure(const control::Configuration& configuration) = 0;

  // For a gofer's question. Until it is answered, the gofer serves nothing.
  virtual void answer_gofer(bool allowed) = 0;
  // Kills the sandbox. `next_event` then gives what its roles had still to say, and fails.
  virtual void end() = 0;
  // Whether a limit has ended the sandbox, which then fails.
  [[nodiscard]] virtual Overrun overrun() const = 0;
};

}  // namespace cordon::sandbox
