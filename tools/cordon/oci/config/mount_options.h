#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cordon/oci/json/json.h"

namespace cordon::oci {

// What the `options` of one mount come to.
struct MountOptions {
  static MountOptions read(const Field& options);
  // Those without a value that `read` takes.
  static std::vector<std::string> known_words();

  bool is_bind = false;
  bool is_recursive = false;
  bool read_only = false;
  bool no_setuid = false;
  bool no_execute = false;
  // The rest is for a tmpfs.
  bool copies_up = false;
  std::optional<uint64_t> size;
  std::optional<uint32_t> mode;
  uint32_t uid = 0;
  uint32_t gid = 0;
};

// What a tmpfs may hold if no size is given.
uint64_t default_tmpfs_size();

}  // namespace cordon::oci
