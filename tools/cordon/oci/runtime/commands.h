// The commands of an OCI runtime, as runc's command line has them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "platform/base/duration.h"
#include "tools/cordon/oci/cgroup/resources.h"
#include "tools/cordon/sandbox/isolation.h"

namespace cordon::oci {

// The options that come before the verb.
struct Globals {
  std::string root;
  std::string log;
  bool logs_json = false;
  bool debug = false;
  bool uses_systemd = false;
  sandbox::Isolation isolation = sandbox::Isolation::kSeccomp;
  std::vector<std::string> words;  // The whole command line, after the program's name.
};

// How a new command meets its caller.
struct Attachment {
  std::string console_socket;
  std::string pid_file;
  uint32_t extra_descriptors = 0;
  bool detaches = false;
};

// Also `run`.
struct Create {
  std::string bundle = ".";
  Attachment attachment;
  bool starts = false;
  bool keeps = false;
};

struct Exec {
  std::string process_file;
  // Without that, the container's first command is changed by these.
  std::vector<std::string> arguments;
  std::vector<std::string> variables;
  std::string directory;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::vector<uint32_t> groups;
  uint64_t capabilities = 0;
  bool no_new_privileges = false;

  bool has_terminal = false;
  bool ignores_pause = false;
  Attachment attachment;
};

struct Start {};
struct State {};
struct Kill {
  int signal = 0;
  bool reaches_all = false;
};
struct Delete {
  bool force = false;
};
struct Pause {
  bool is_paused = false;
};
struct Update {
  std::string file;  // "-" is stdin. If empty:
  Resources resources;
};
struct Ps {
  bool as_json = false;
};
struct List {
  bool as_json = false;
  bool quiet = false;
};
struct Events {
  bool once = false;
  Duration interval = Duration::seconds(5);
};
struct Spec {
  std::string bundle = ".";
  bool is_rootless = false;
};
struct Features {};

struct Command {
  // A Failure is one of the command line's, which is to be logged like any other.
  using Verb = std::variant<Failure, Create, Exec, Start, State, Kill, Delete, Pause, Update, Ps,
                            List, Events, Spec, Features>;

  Globals globals;
  std::string id;
  Verb verb;
};

// Returns the program's exit status. A failure has been printed and logged.
int run(const Command& command);

}  // namespace cordon::oci
