#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>

namespace cordon::sentry {

class Socket;
class UnixSocket;

// What the AF_UNIX sockets of one network have in common. Each keeps that network alive.
struct UnixRealm {
  // Each type of socket has abstract names of its own.
  using Holders = std::map<std::pair<int32_t, std::string>, std::weak_ptr<Socket>>;

  std::list<const UnixSocket*> roll;
  Holders abstract_names;
  uint32_t last_automatic_name = 0;
};

}  // namespace cordon::sentry
