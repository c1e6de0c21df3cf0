// What the launcher and the sentry say to each other, over a Channel.
//
// The launcher sends one Configuration, and then Requests; the sentry sends Reports. The launcher
// picks every id, so it never has to wait before it sends the next request. The sentry trusts the
// launcher. The launcher trusts nothing that the sentry sends.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/wire.h"
#include "sentry/control/errand_protocol.h"
#include "sentry/control/network_protocol.h"
#include "sentry/control/notice.h"

namespace cordon::control {

enum class ContainerId : uint32_t {};
enum class CommandId : uint32_t {};

// For --strace.
struct Tracing {
  static constexpr size_t kMaxLine = 128 * kKiB;

  bool is_json = false;
  std::vector<int32_t> only;  // Calls, by number. If there are none, all.
  std::vector<int32_t> skipped;
  WIRE_FIELDS(is_json, only, skipped);
};

struct Configuration {
  uint32_t cpu_count = 1;
  uint64_t memory_size = kGiB;  // What the guest is told that the machine has.
  uint64_t heap_limit = kGiB;
  uint64_t disk_limit = 64 * kGiB;
  uint32_t task_limit = 4096;
  uint64_t descriptor_limit = 4096;  // The sentry's RLIMIT_NOFILE, for which it cannot ask.
  std::string cpu_description;       // One processor's lines of /proc/cpuinfo.
  std::optional<Tracing> tracing;
  uint64_t millicpus = 0;  // These two are only told to the guest. 0: no limit.
  bool is_memory_limited = false;
  bool notices_programs = false;
  bool patches_programs = true;
  WIRE_FIELDS(cpu_count, memory_size, heap_limit, disk_limit, task_limit, descriptor_limit,
              cpu_description, tracing, millicpus, is_memory_limited, notices_programs,
              patches_programs);
};

// ---- A container's files

struct Ownership {
  uint32_t permissions = 0755;
  uint32_t uid = 0;
  uint32_t gid = 0;
  WIRE_FIELDS(permissions, uid, gid);
};

enum class Sharing : uint8_t { kReadOnly, kReadWrite, kCopyOnWrite };

// A directory or a regular file that the container's gofer exports.
struct HostTree {
  uint32_t export_index = 0;
  Sharing sharing = Sharing::kReadOnly;
  // For kCopyOnWrite: the user and the group that all of the host's files are to seem to have.
  std::optional<std::array<uint32_t, 2>> owner;
  WIRE_FIELDS(export_index, sharing, owner);
};
struct Tmpfs {
  Ownership root{01777};
  uint64_t size = 0;       // If 0, it draws on the sandbox's limit on disk.
  bool copies_up = false;  // It starts with the files that it covers.
  WIRE_FIELDS(root, size, copies_up);
};
// kDev needs a kDevpts at its pts, and a Tmpfs at its shm.
enum class KernelTree : uint8_t { kDev, kDevpts, kProc, kSys, kCgroup };

// These three are made in the tree that holds their path. A directory that is there is left as it
// is; a file or a link takes the place of any other.
struct Directory {
  Ownership ownership;
  WIRE_FIELDS(ownership);
};
struct TextFile {
  std::string text;
  Ownership ownership{0644};
  WIRE_FIELDS(text, ownership);
};
struct Symlink {
  std::string target;
  WIRE_FIELDS(target);
};

// What is at another path of the container.
struct Bind {
  std::string source;
  WIRE_FIELDS(source);
};
// Each of these does nothing if its path is missing.
enum class Cover : uint8_t { kMask, kReadOnly };
// Text for a file of /proc/sys.
struct Setting {
  std::string text;
  WIRE_FIELDS(text);
};

// A directory on the host that holds what the guest changes in a tree, from one sandbox to the
// next.
struct Store {
  uint32_t export_index = 0;
  std::string name;  // In that export's root. It is made if it is missing.
  // What the whole export holds already. That is charged once the mounts are made, so that a full
  // one can start.
  uint64_t export_used = 0;
  WIRE_FIELDS(export_index, name, export_used);
};

// Whatever is missing of `path` is made, as root's with mode 755. Nothing is ever made on the host:
// inside a kReadOnly or kReadWrite tree, only a mount on a name that exists can succeed.
struct Mount {
  std::string path;  // Absolute. Links in it are followed, inside the container.
  std::variant<HostTree, Tmpfs, KernelTree, Directory, TextFile, Symlink, Bind, Cover, Setting>
      source;
  bool read_only = false;      // For a tree: becomes read-only once the whole list is in place.
  std::optional<Store> store;  // For a Tmpfs, or a kCopyOnWrite tree.
  bool no_setuid = false;
  bool no_execute = false;
  // For a Tmpfs. If not empty, and another container has one by this name, that is shown instead.
  std::string shared_as;
  WIRE_FIELDS(path, source, read_only, store, no_setuid, no_execute, shared_as);
};

// ---- Commands

struct WindowSize {
  uint16_t rows = 0;
  uint16_t columns = 0;
  uint16_t width = 0;  // These two are in pixels.
  uint16_t height = 0;
  WIRE_FIELDS(rows, columns, width, height);
};

// A new pty, which becomes the controlling terminal. The settings are those of termios.
struct Terminal {
  uint32_t input_flags = 0;
  uint32_t output_flags = 0;
  uint32_t control_flags = 0;
  uint32_t local_flags = 0;
  std::array<uint8_t, 19> characters{};
  WindowSize size;
  WIRE_FIELDS(input_flags, output_flags, control_flags, local_flags, characters, size);
};

// One of a command's first descriptors. Those that are equal are one open file, as after 2>&1.
struct Stream {
  enum class Kind : uint8_t { kClosed, kNull, kHostFile, kHostPipe, kTerminal };

  Kind kind = Kind::kNull;
  uint32_t flags = 2;  // Open's access mode, and O_APPEND.
  uint8_t handle = 0;  // For a host file or pipe: which of the message's descriptors.
  WIRE_FIELDS(kind, flags, handle);
  bool operator==(const Stream&) const = default;
};

struct ResourceLimit {
  uint32_t resource = 0;  // RLIMIT_*.
  uint64_t soft = 0;
  uint64_t hard = 0;
  WIRE_FIELDS(resource, soft, hard);
};

struct Command {
  // The first is the program, which is looked for in the environment's PATH if it has no slash.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string directory = "/";
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  // Bit n is capability n. These are the sets from before the exec that starts the program.
  uint64_t capabilities = 0;
  uint64_t bounding_capabilities = ~uint64_t{0};
  uint64_t inheritable_capabilities = 0;
  uint64_t ambient_capabilities = 0;
  bool no_new_privileges = false;
  std::vector<ResourceLimit> limits;  // The others are Linux's defaults.
  uint32_t umask = 022;
  uint64_t ignored_signals = 0;  // Bit n is signal n + 1.
  int32_t oom_score_adjustment = 0;
  bool leads_session = false;  // Otherwise it is a job of the container's init.
  std::string program;         // If not empty, it is run in place of the first argument.
  bool enters_directory_as_root = false;
  bool finds_home = false;  // If HOME is not set, it comes from the container's /etc/passwd.
  WIRE_FIELDS(arguments, environment, directory, uid, gid, groups, capabilities,
              bounding_capabilities, inheritable_capabilities, ambient_capabilities,
              no_new_privileges, limits, umask, ignored_signals, oom_score_adjustment,
              leads_session, program, enters_directory_as_root, finds_home);
};

// ---- Requests

// A container's namespaces.
struct Kinship {
  bool has_built_in_init = true;  // Otherwise its first command is pid 1.
  // Whose it shares. Without a built-in init.
  std::optional<ContainerId> pids;
  std::optional<ContainerId> uts;
  std::optional<ContainerId> ipc;
  WIRE_FIELDS(has_built_in_init, pids, uts, ipc);
};

// Comes with the channel to its gofer, and perhaps one for scratch files. There each empty message
// is answered with an errno and, if that is 0, a nameless file on disk. If the container cannot be
// built, each Spawn in it is refused with the reason.
struct CreateContainer {
  ContainerId container{};
  std::string host_name;
  std::vector<Mount> mounts;  // In order. The first is a tree at "/".
  Kinship kinship;
  WIRE_FIELDS(container, host_name, mounts, kinship);
};

// Kills its processes, and lets go of its files. Nothing more may be asked of it.
struct RemoveContainer {
  ContainerId container{};
  WIRE_FIELDS(container);
};

// While it is paused, its processes run no guest code.
struct Pause {
  ContainerId container{};
  bool is_paused = false;
  WIRE_FIELDS(container, is_paused);
};

// If the container is paused, the answer waits for its processes to come to rest.
struct ListProcesses {
  ContainerId container{};
  WIRE_FIELDS(container);
};

// The sandbox's limits have changed. The rest of the configuration has not.
struct Reconfigure {
  Configuration configuration;
  WIRE_FIELDS(configuration);
};

// Comes with the streams' descriptors, and last, if there is a terminal, with a non-blocking stream
// socket for its keys and its output. Closing the other end of that hangs the terminal up.
struct Spawn {
  ContainerId container{};
  CommandId id{};
  Command command;
  std::vector<Stream> streams;
  std::optional<Terminal> terminal;
  bool is_held = false;  // If so it says when it is Ready, and waits for Release.
  WIRE_FIELDS(container, id, command, streams, terminal, is_held);
};

struct Release {
  CommandId id{};
  WIRE_FIELDS(id);
};

struct SendSignal {
  // kForeground is the terminal's foreground group, or without a terminal the command's group.
  enum class Target : uint8_t { kProcess, kGroup, kForeground, kContainer };

  CommandId id{};
  int32_t signal = 0;
  Target target = Target::kProcess;
  WIRE_FIELDS(id, signal, target);
};

struct Resize {
  CommandId id{};
  WindowSize size;
  WIRE_FIELDS(id, size);
};

// Asks how the kCopyOnWrite trees with no Store differ from the host, apart from what the mount
// list made.
struct ListChanges {
  ContainerId container{};
  std::vector<std::string> trees;  // Their paths, as in the mount list.
  uint32_t count_limit = 0;        // For each tree: counting stops here.
  uint32_t list_limit = 0;         // For each tree: how many to name.
  WIRE_FIELDS(container, trees, count_limit, list_limit);
};

// What the launcher has measured, if memory is limited.
struct MemoryUse {
  // An address space that is a host process, by its id in the sentry's pid namespace.
  struct Holder {
    int32_t host_process = 0;
    uint64_t private_size = 0;
    WIRE_FIELDS(host_process, private_size);
  };

  uint64_t total = 0;
  uint64_t excess = 0;          // If not 0, the sentry is to free this much,
  std::vector<Holder> holders;  // and these are the largest.
  WIRE_FIELDS(total, excess, holders);
};

// Comes with its Channel.
struct Errand {
  ContainerId container{};
  errand::Identity identity;
  errand::Action action;
  WIRE_FIELDS(container, identity, action);
};

using Request =
    std::variant<CreateContainer, Spawn, SendSignal, Resize, ListChanges, NetworkRequest, MemoryUse,
                 RemoveContainer, Pause, ListProcesses, Reconfigure, Release, Errand>;

// ---- Events

struct Refused {
  CommandId id{};
  std::string preparation;  // What failed before the program was looked for. If empty:
  int32_t error = 0;
  std::string path;  // The file at fault: the program, or an interpreter that it names.
  bool is_interpreter = false;
  WIRE_FIELDS(id, preparation, error, path, is_interpreter);
};

// A command that is held has its files, and has found its program.
struct Ready {
  CommandId id{};
  int32_t pid = 0;
  WIRE_FIELDS(id, pid);
};

// Before this and Exited, what the command wrote to its terminal has been written to the socket.
struct Stopped {
  CommandId id{};
  int32_t signal = 0;
  WIRE_FIELDS(id, signal);
};

struct Continued {
  CommandId id{};
  WIRE_FIELDS(id);
};

struct Exited {
  CommandId id{};
  int32_t code = 0;
  int32_t signal = 0;  // If not 0, this killed it.
  WIRE_FIELDS(id, code, signal);
};

// The guest has shown interest in its terminal's input. Each use is told once, and once more after
// each SendSignal of SIGCONT.
struct TerminalWanted {
  enum class Use : uint8_t { kRead, kPoll, kConfigure };

  CommandId id{};
  Use use = Use::kRead;
  WIRE_FIELDS(id, use);
};

struct Change {
  enum class Kind : uint8_t { kAdded, kModified, kRemoved };

  Kind kind = Kind::kAdded;
  std::string path;  // From the tree's root, with no leading slash.
  WIRE_FIELDS(kind, path);
};

struct TreeChanges {
  uint32_t count = 0;
  std::vector<Change> listed;
  int32_t error = 0;  // If not 0, this cut the count short.
  WIRE_FIELDS(count, listed, error);
};

// The answer to ListChanges.
struct Changes {
  ContainerId container{};
  std::vector<TreeChanges> trees;
  WIRE_FIELDS(container, trees);
};

// The answer to ListProcesses.
struct Processes {
  struct Entry {
    static constexpr size_t kMaxName = 15;

    int32_t pid = 0;
    int32_t parent = 0;
    uint32_t uid = 0;
    std::string name;
    WIRE_FIELDS(pid, parent, uid, name);
  };
  static constexpr size_t kMaxEntries = 65536;

  ContainerId container{};
  std::vector<Entry> entries;
  WIRE_FIELDS(container, entries);
};

// A guest has wanted the outside in a sandbox that has no gateway. Only the first is told. For the
// lookup of a name, `destination` may be port 53 of a loopback address.
struct OutsideWanted {
  net::TransportAddress destination;
  WIRE_FIELDS(destination);
};

struct LogLine {
  std::string text;
  bool is_trace = false;
  WIRE_FIELDS(text, is_trace);
};

using Event = std::variant<Refused, Stopped, Continued, Exited, TerminalWanted, Changes,
                           OutsideWanted, LogLine, Notice, Ready, Processes>;

// Whether nothing more will be heard of its command.
inline bool is_last(const Event& event) {
  return std::holds_alternative<Refused>(event) || std::holds_alternative<Exited>(event);
}

// Why the sentry cannot go on.
struct LastWords {
  std::string text;
  WIRE_FIELDS(text);
};

using Report = std::variant<Event, LastWords>;

}  // namespace cordon::control
