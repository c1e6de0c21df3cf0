#pragma once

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
  // Shows the contents of a file or directory only if its mode lets everyone see them, whoever the
  // gofer's user is. This keeps /etc/shadow and its kind from a sandbox that root starts.
  bool public_only = false;

  WIRE_FIELDS(path, writable, hidden, public_only);
};

// All that one gofer serves.
struct Config {
  // The sentry names an export by its index here.
  std::vector<Export> exports;
  // Where nameless files for the sentry's large data are made. Empty: none are.
  std::string scratch_directory;

  WIRE_FIELDS(exports, scratch_directory);
};

}  // namespace cordon::gofer
