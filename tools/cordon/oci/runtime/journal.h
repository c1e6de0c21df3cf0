#pragma once

#include <string_view>

#include "platform/base/unique_fd.h"
#include "tools/cordon/oci/runtime/commands.h"

namespace cordon::oci {

// The runtime's own log, from which engines take the last error.
class Journal {
 public:
  Outcome<void> open(const Globals& globals);

  // This goes to stderr too.
  void error(std::string_view message) const;
  // Stderr is the container's, so without a file this goes there only for a person, or with
  // --debug. A guest can cause these, so only so many are kept.
  void warning(std::string_view message);

 private:
  void append(const char* level, std::string_view message) const;

  UniqueFd file_;
  bool is_json_ = false;
  bool is_watched_ = false;
  int warnings_ = 0;
};

}  // namespace cordon::oci
