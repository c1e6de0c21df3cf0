#pragma once

#include <deque>

#include "gofer/server/config.h"
#include "platform/base/channel.h"
#include "platform/jail/role.h"

namespace cordon::sandbox {

// A gofer's process, as the launcher sees it. Destroying this kills it.
class Gofer {
 public:
  // Returns the sentry's end of its channel too.
  static Outcome<std::pair<Gofer, Channel>> start(const gofer::Config& config,
                                                  const jail::Surroundings& surroundings,
                                                  int user_namespace = -1);

  // When this polls readable, call `gather`.
  [[nodiscard]] int fd() const { return notices_.fd(); }
  // Adds some of what it has said. False once it has exited, which it does when it has lost its
  // sentry or has told that why it could not start. A failure means that it is of no more use.
  Outcome<bool> gather(std::deque<gofer::Notice>& notices);
  // Does nothing unless it is waiting for an answer.
  void answer(bool allowed);
  void kill() const { role_.kill(); }

 private:
  Gofer(jail::Role role, Channel notices) : role_(std::move(role)), notices_(std::move(notices)) {}

  jail::Role role_;
  Channel notices_;
  bool is_waiting_ = false;
};

}  // namespace cordon::sandbox
