// Errands: what the launcher can have done in a container with no program of the guest's.
//
// Each has a Channel of its own, on which the sentry sends Replies. Paths are absolute.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "platform/base/duration.h"
#include "platform/base/wire.h"

namespace cordon::control::errand {

// ---- Replies

// The last word, unless the action says otherwise.
struct Done {
  int32_t error = 0;
  std::string reason;  // If the container could not be built.
  WIRE_FIELDS(error, reason);
};

struct Entry {
  std::string path;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size = 0;
  Duration modified;
  std::string link_target;
  uint32_t target_mode = 0;  // For a symbolic link that leads somewhere.
  WIRE_FIELDS(path, mode, uid, gid, size, modified, link_target, target_mode);
};

struct Data {
  static constexpr size_t kMaxSize = 63 * 1024;

  std::string bytes;
  WIRE_FIELDS(bytes);
};

struct Change {
  uint32_t events = 0;  // As inotify gives them.
  std::string path;     // From the directory that is watched.
  WIRE_FIELDS(events, path);
};

struct Usage {
  Duration cpu_time;
  uint64_t memory_used = 0;
  uint64_t memory_size = 0;
  uint64_t disk_used = 0;
  uint64_t disk_size = 0;
  WIRE_FIELDS(cpu_time, memory_used, memory_size, disk_used, disk_size);
};

using Reply = std::variant<Done, Entry, Data, Change, Usage>;

// ---- Actions

inline constexpr uint32_t kMaxDepth = 256;  // Of a walk.

// Gives an Entry.
struct Describe {
  std::string path;
  WIRE_FIELDS(path);
};
// Gives an Entry for each file, down to that depth. A directory comes before what is in it.
struct List {
  std::string path;
  uint32_t depth = 1;
  WIRE_FIELDS(path, depth);
};
// These two make missing parents, and give the new Entry.
struct MakeDirectory {
  std::string path;
  WIRE_FIELDS(path);
};
struct Move {
  std::string from;
  std::string to;
  WIRE_FIELDS(from, to);
};
// With all that is in it. It need not exist.
struct Remove {
  std::string path;
  WIRE_FIELDS(path);
};
// Of a regular file. Gives Data.
struct Read {
  std::string path;
  WIRE_FIELDS(path);
};
// The same, and it makes missing parents. After a first Done, the launcher sends the bytes as
// messages, and then an empty one. Unless that comes, the file stays as it was.
struct Write {
  std::string path;
  WIRE_FIELDS(path);
};
// Of a directory. After a first Done it gives Changes, until the launcher hangs up.
struct Watch {
  std::string path;
  bool is_recursive = false;
  WIRE_FIELDS(path, is_recursive);
};
// Connects to a TCP port on the loopback. It comes with a stream socket too, over which the bytes
// go both ways after Done.
struct Call {
  uint16_t port = 0;
  WIRE_FIELDS(port);
};
// Gives a Usage.
struct Measure {
  uint8_t unused = 0;
  WIRE_FIELDS(unused);
};

using Action =
    std::variant<Describe, List, MakeDirectory, Move, Remove, Read, Write, Watch, Call, Measure>;

// Whose rights an errand has.
struct Identity {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  uint64_t capabilities = 0;
  WIRE_FIELDS(uid, gid, groups, capabilities);
};

}  // namespace cordon::control::errand
