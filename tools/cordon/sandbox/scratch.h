#pragma once

#include <string>

#include "platform/base/channel.h"

namespace cordon::sandbox {

// Makes nameless files on disk for the sentry (see control::CreateContainer). The launcher does
// this itself, since a gofer would need the right to write all that the directory holds.
class ScratchServer {
 public:
  ScratchServer(std::string directory, Channel channel)
      : directory_(std::move(directory)), channel_(std::move(channel)) {}

  [[nodiscard]] int fd() const { return channel_.fd(); }
  // Answers one request. After a failure the channel is of no more use.
  Result<void> serve();

 private:
  [[nodiscard]] Result<UniqueFd> create_file() const;

  std::string directory_;
  Channel channel_;
};

}  // namespace cordon::sandbox
