// Which of a cgroup's files each limit goes to, in which form.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "tools/cordon/oci/cgroup/resources.h"

namespace cordon::oci {

struct Setting {
  struct Write {
    std::string file;
    std::string text;
  };

  std::string field;           // Beneath linux.resources.
  std::vector<Write> choices;  // The first whose file exists is made.
  bool lifts = false;          // It asks for no limit, so it needs no file.
};

// What the settings depend on.
struct CgroupView {
  std::function<bool(std::string_view controller)> is_version_1;
  // A file's present text, without the newline. Empty if there is no such file.
  std::function<std::string(std::string_view file)> read;
};

Outcome<std::vector<Setting>> settings_for(const Resources& resources, const CgroupView& cgroup);

// Both take the ends of version 1's range to the ends of version 2's. Shares keep their default
// too.
uint64_t cpu_weight_of(uint64_t shares);
uint64_t io_weight_of(uint64_t block_io_weight);

}  // namespace cordon::oci
