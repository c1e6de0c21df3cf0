// What the sentry and a gofer say to each other. The gofer sends a Greeting; from then on it
// answers each Request, in order, with an Answer.
//
// The gofer holds no directory open for the sentry. Each request says its way down from the root of
// an export, so a directory that has been moved out of an export is out of reach at once, and a
// walk of any size costs no descriptors.
#pragma once

#include <sys/stat.h>

#include "platform/base/wire.h"

namespace cordon::gofer {

inline constexpr size_t kMaxNameLength = 255;
// The most names in a Place.
inline constexpr size_t kMaxDepth = 4096;
// Enough for two such places. A gofer hangs up on a longer request.
inline constexpr size_t kMaxRequestSize = 2 * (kMaxDepth + 32) * (kMaxNameLength + 4);

// The root of an export, by its index; or, above those, a pin. A pin follows one file of a writable
// export through renames and removal, until it is released. Nothing lies beneath a pin.
using Handle = uint32_t;

// Which host file something is.
struct Identity {
  uint64_t device = 0;
  uint64_t number = 0;

  auto operator<=>(const Identity&) const = default;
  WIRE_FIELDS(device, number);
};

struct Time {
  int64_t seconds = 0;
  int64_t nanoseconds = 0;

  bool operator==(const Time&) const = default;
  WIRE_FIELDS(seconds, nanoseconds);
};

struct Status {
  Identity identity;
  uint64_t mount = 0;  // Tells apart the places of a directory that the host has mounted twice.
  uint32_t mode = 0;
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t represented_device = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;
  Time accessed;
  Time modified;
  Time changed;
  std::string link_target;

  [[nodiscard]] uint32_t type() const { return mode & S_IFMT; }
  [[nodiscard]] uint64_t space() const { return blocks * 512; }
  WIRE_FIELDS(identity, mount, mode, links, uid, gid, represented_device, size, blocks, accessed,
              modified, changed, link_target);
};

// A file, by the names that lead to it from a handle. No name is empty, "." or "..", or has a slash
// (EINVAL), and no symbolic link is followed.
struct Place {
  Handle start = 0;
  std::vector<std::string> names;
  // ESTALE if the names lead to another file.
  std::optional<Identity> expected;

  WIRE_FIELDS(start, names, expected);
};

// An entry of a directory, which need not exist.
struct Name {
  Place directory;
  std::string name;

  WIRE_FIELDS(directory, name);
};

struct Done {
  WIRE_FIELDS();
};

// A file that a request opened, made or took a name from.
struct Held {
  Status status;
  std::optional<Handle> pin;

  WIRE_FIELDS(status, pin);
};

struct Lookup {
  using Reply = Status;
  Name entry;

  WIRE_FIELDS(entry);
};

// Looks up one name after another, until one fails or is not a directory.
struct Walk {
  struct Reply {
    std::vector<Status> files;  // The directory itself, and then one for each name found.
    int32_t error = 0;          // Of the next name, if that is what ended the walk.

    WIRE_FIELDS(files, error);
  };
  static constexpr size_t kMaxNames = 32;

  Place directory;
  std::vector<std::string> names;

  WIRE_FIELDS(directory, names);
};

struct GetStatus {
  using Reply = Status;
  Place file;

  WIRE_FIELDS(file);
};

// EPERM for a set-user-id or set-group-id bit, except that a directory may gain the second and keep
// the first, and that an export may allow them.
struct SetStatus {
  using Reply = Status;
  Place file;
  std::optional<uint32_t> permissions;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint64_t> size;
  std::optional<Time> accessed;  // UTIME_NOW is understood.
  std::optional<Time> modified;

  WIRE_FIELDS(file, permissions, uid, gid, size, accessed, modified);
};

struct Entry {
  std::string name;
  Identity identity;
  uint32_t type = 0;  // The S_IFMT bits.
  std::optional<Status> status;

  // Bytes of memory, and no fewer than it takes in a message.
  [[nodiscard]] size_t footprint() const {
    return sizeof(Entry) + name.size() + (status ? status->link_target.size() : 0);
  }
  WIRE_FIELDS(name, identity, type, status);
};

// Some thousands of a directory's entries, without "." and "..".
struct List {
  struct Reply {
    std::vector<Entry> entries;
    std::optional<int64_t> next;  // The position of the rest, if there is more.
    bool has_hidden = false;      // Whether a rule of the user's has left an entry out.

    WIRE_FIELDS(entries, next, has_hidden);
  };
  Place directory;
  int64_t position = 0;
  bool with_status = false;

  WIRE_FIELDS(directory, position, with_status);
};

// Of a regular file. A descriptor comes with the reply; so does a pin, if the export is writable
// and `file` is not one already.
struct Open {
  using Reply = Held;
  Place file;
  bool write = false;

  WIRE_FIELDS(file, write);
};

// Opens regular files of one directory for reading, in an export that is not writable. The reply
// has a status and a descriptor for each that could be opened, in order.
struct OpenSeveral {
  using Reply = std::vector<Status>;
  static constexpr size_t kMaxNames = 16;

  Place directory;
  std::vector<std::string> names;

  WIRE_FIELDS(directory, names);
};

// Makes anything but a device. A regular file comes opened for writing, as by Open; with an empty
// name it has no links. It gets the owner asked for if the gofer's user may give files away.
struct Create {
  using Reply = Held;
  Name entry;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::string link_target;

  WIRE_FIELDS(entry, mode, uid, gid, link_target);
};

struct Link {
  using Reply = Status;
  Place file;
  Name entry;

  WIRE_FIELDS(file, entry);
};

// The reply is the file that lost the name, pinned if there is room.
struct Remove {
  using Reply = Held;
  Name entry;
  bool directory = false;

  WIRE_FIELDS(entry, directory);
};

struct Rename {
  struct Reply {
    Status moved;
    std::optional<Held> displaced;  // What had the new name; pinned as by Remove, unless exchanged.

    WIRE_FIELDS(moved, displaced);
  };
  Name from;
  Name to;
  uint32_t flags = 0;  // RENAME_NOREPLACE or RENAME_EXCHANGE.

  WIRE_FIELDS(from, to, flags);
};

// Writes a directory or regular file of a writable export to disk, or its whole file system.
struct Sync {
  using Reply = Done;
  Place file;
  bool file_system = false;

  WIRE_FIELDS(file, file_system);
};

struct GetUsage {
  struct Reply {
    uint64_t total_bytes = 0;
    uint64_t free_bytes = 0;
    uint64_t total_files = 0;
    uint64_t free_files = 0;

    WIRE_FIELDS(total_bytes, free_bytes, total_files, free_files);
  };
  Place file;

  WIRE_FIELDS(file);
};

enum class Operation : uint8_t { kWrite, kCreate, kRemove, kRename, kLink, kAttributes };

// A change to a file, by the names that lead to it from the root of its export.
struct Intent {
  Operation operation = Operation::kWrite;
  uint32_t type = 0;  // The S_IFMT bits.
  std::vector<std::string> path;
  std::vector<std::string> destination;  // For kRename.

  WIRE_FIELDS(operation, type, path, destination);
};

// Changes nothing. EROFS if the change, which the sentry would make in a private layer, is to a
// protected path.
struct Consult {
  using Reply = Done;
  Handle root = 0;
  Intent intent;

  WIRE_FIELDS(root, intent);
};

// Only the extended attributes of users, on directories and regular files, cross to the sentry.
// Other names give EOPNOTSUPP.
inline constexpr std::string_view kXattrPrefix = "user.";

struct GetXattr {
  using Reply = std::string;
  Place file;
  std::string name;

  WIRE_FIELDS(file, name);
};

struct ListXattrs {
  using Reply = std::vector<std::string>;
  Place file;

  WIRE_FIELDS(file);
};

struct SetXattr {
  using Reply = Status;
  Place file;
  std::string name;
  std::optional<std::string> value;  // Nothing removes it.
  uint32_t flags = 0;                // XATTR_CREATE and XATTR_REPLACE.

  WIRE_FIELDS(file, name, value, flags);
};

// Asks to hear of changes to a file, or to a directory's entries, until the handle is released.
// What the gofer does itself is left out. The first success brings a socket, each packet of which
// is a Change. ENOSPC or EMFILE if there is no room for more.
struct Watch {
  using Reply = Handle;
  Place file;

  WIRE_FIELDS(file);
};

struct Change {
  static constexpr size_t kMaxSize = kMaxNameLength + 64;

  Handle watch = 0;
  uint32_t events = 0;  // As inotify gives them. IN_Q_OVERFLOW is for every watch.
  uint32_t cookie = 0;
  std::string name;

  WIRE_FIELDS(watch, events, cookie, name);
};

// The one request that gets no answer. It takes pins and watches.
struct Release {
  std::vector<Handle> pins;

  WIRE_FIELDS(pins);
};

using Request =
    std::variant<Lookup, Walk, GetStatus, SetStatus, List, Open, Create, Link, Remove, Rename, Sync,
                 GetUsage, Consult, GetXattr, ListXattrs, SetXattr, Watch, Release, OpenSeveral>;

// An error number, or the reply.
template <class Reply>
using Answer = std::variant<int32_t, Reply>;

struct Root {
  Status status;
  bool writable = false;
  bool has_protected_paths = false;

  WIRE_FIELDS(status, writable, has_protected_paths);
};

// Why the gofer could not start, or the root of each export.
using Greeting = std::variant<std::string, std::vector<Root>>;

}  // namespace cordon::gofer
