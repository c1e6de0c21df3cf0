// Which of the host's files a sandbox gets without asking, and which it never does.
#pragma once

#include <string>
#include <vector>

#include "tools/cordon/cli/host_view.h"

namespace cordon::cli {

// Programs, libraries, and the settings and package lists that they read. Any may be missing.
std::vector<std::string> system_paths();

struct Toolchains {
  std::vector<std::string> paths;  // Any may be missing.
  // The caller's variables that move a toolchain from its usual place, or pick one of its versions.
  Environment variables;
};

Toolchains find_toolchains(const HostView& host, const std::string& home);

// Absolute paths, without symlinks above their last name. Any may be missing.
std::vector<std::string> secret_paths(const HostView& host, const std::string& home);

// What is hidden on every host tree, unless the user asks for it.
struct SecretPattern {
  std::string_view pattern;  // A glob that starts at /.
  bool is_regular = false;   // Other kinds of file are shown.
};
std::vector<SecretPattern> secret_patterns();

// Where layers are kept unasked. It may be missing, and have links in it. Empty if there is no
// home.
std::string shelf_directory(const HostView& host);

// Whether `path` holds home or a known place of secrets, or lies in such a place. Such a tree is
// never mounted, or advised, on the word of a file that somebody else may have written.
bool is_sensitive(const HostView& host, const std::string& home, const std::string& path);

}  // namespace cordon::cli
