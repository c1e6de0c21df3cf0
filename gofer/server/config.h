#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include "platform/base/wire.h"

namespace cordon::gofer {

// A host directory or regular file that the sentry may see.
struct Export {
  // Symbolic links in it are followed, once, when the gofer starts.
  std::string path;
  bool writable = false;
  // Paths relative to `path`, such as "credentials.toml". They are neither found nor listed, and
  // cannot be made. They need not exist.
  std::vector<std::string> hidden;
  // Also hides each file that not everyone may read, and each directory that not everyone may
  // search. This keeps /etc/shadow and its kind from a sandbox that root starts. Only for a
  // read-only export.
  bool public_only = false;

  WIRE_FIELDS(path, writable, hidden, public_only);
};

// All that one gofer serves.
struct Config {
  // The sentry names an export by its index here.
  std::vector<Export> exports;
  // Who the caller is on the host, which a user namespace does not tell the gofer.
  uint32_t uid = geteuid();
  uint32_t gid = getegid();

  WIRE_FIELDS(exports, uid, gid);
};

}  // namespace cordon::gofer
