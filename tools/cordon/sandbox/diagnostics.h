#pragma once

#include <deque>
#include <string>

#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"

namespace cordon::sandbox {

// The pipe that is every role's stderr.
class Diagnostics {
 public:
  Result<void> open();

  [[nodiscard]] int reader() const { return reader_.get(); }
  [[nodiscard]] int writer() const { return writer_.get(); }

  // Reads once, if there is something to read, and adds each line that is then complete.
  bool read_into(std::deque<control::Event>& events);
  void end_line(std::deque<control::Event>& events);

 private:
  UniqueFd reader_;
  UniqueFd writer_;
  std::string line_;
};

}  // namespace cordon::sandbox
