// What the launcher and a gofer say to each other.
#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include "gofer/protocol/messages.h"

namespace cordon::gofer {

// Covers each path that matches, and all that is below it. Layers store these.
struct Rule {
  enum class Effect : uint8_t {
    kHide,  // It is neither found nor listed, and cannot be made.
    kShow,  // Undoes kHide, and an export's `public_only`.
    kProtect,
    kConceal,  // As kHide, but nothing undoes it and nobody is told.
  };
  enum class Scope : uint8_t { kAnything, kRegularFiles, kDirectories, kSymlinks };
  static constexpr std::string_view kAnyDepth = "**";

  Effect effect = Effect::kHide;
  std::vector<std::string> names;  // From the export's root. Each is a shell pattern or kAnyDepth.
  Scope scope = Scope::kAnything;

  bool operator==(const Rule&) const = default;
  WIRE_FIELDS(effect, names, scope);
};

// A host directory or regular file that the sentry may see.
struct Export {
  // Symbolic links in it are followed, once, when the gofer starts.
  std::string path;
  bool writable = false;
  // Paths relative to `path`, such as "credentials.toml", to be concealed. They need not exist.
  // Where one is a link, so is the file that it leads to.
  std::vector<std::string> hidden;
  // Also hides each file that not everyone may read, and each directory that not everyone may
  // search. This keeps /etc/shadow and its kind from a sandbox that root starts. Only for a
  // read-only export.
  bool public_only = false;
  std::vector<Rule> rules;
  bool protects_git = false;  // See git_files.h.
  bool is_private = false;    // It is the sandbox's own, so writing to it is no news.
  bool has_submounts = true;
  // Regular files may be made set-user-id and set-group-id. Only for a container's root, which is
  // where its engine keeps an image's such files too.
  bool allows_set_id = false;

  WIRE_FIELDS(path, writable, hidden, public_only, rules, protects_git, is_private, has_submounts,
              allows_set_id);
};

// All that one gofer serves.
struct Config {
  // The sentry names an export by its index here.
  std::vector<Export> exports;
  // Who the caller is on the host, which a user namespace does not tell the gofer.
  uint32_t uid = geteuid();
  uint32_t gid = getegid();
  bool tells_of_writes = false;
  bool asks = false;

  WIRE_FIELDS(exports, uid, gid, tells_of_writes, asks);
};

// The gofer sends these on a channel of their own, which the sentry cannot reach.
struct Notice {
  enum class Kind : uint8_t { kDone, kHidden, kProtected, kGitFile };
  static constexpr size_t kMaxPath = 4096;

  Kind kind = Kind::kDone;
  std::optional<Operation> operation;  // Nothing for a mere look.
  std::string path;                    // The host's. These two are cut at kMaxPath.
  std::string destination;             // Of a rename that was done.
  // If set, the gofer waits for a bool: whether to allow it.
  bool is_question = false;

  WIRE_FIELDS(kind, operation, path, destination, is_question);
};

}  // namespace cordon::gofer
