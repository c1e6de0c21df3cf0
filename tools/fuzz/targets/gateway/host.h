// The host as the gateway and c-ares find it. The linker leads their calls here, where an Internet
// socket is one end of a Unix pair and time is virtual. So nothing has an address to be reached at.
#pragma once

#include <list>
#include <map>
#include <string>

#include "netstack/ip/address.h"
#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::fuzz::gateway {

// The other end of one of the gateway's Internet sockets.
struct Remote {
  UniqueFd socket;
  net::Protocol protocol = net::Protocol::kTcp;
  std::optional<net::TransportAddress> address;  // What the gateway has connected to.
  int error = 0;                                 // For SO_ERROR.
  size_t ballast = 0;  // While it is connecting, this much keeps the gateway's end unwritable.
  bool is_stalled = false;
  std::string heard;
};

// There is one at a time.
class Host {
 public:
  // Makes the kernel refuse this process any socket but a pair, in case a call gets past the mocks.
  static Result<void> forbid_sockets();

  Host();
  virtual ~Host();

  // Gives the gateway's end.
  UniqueFd add_remote(net::Protocol protocol);
  // Has the gateway's end poll as one does that is still connecting, and then no longer.
  static void delay(int near, Remote& remote);
  static void end_delay(Remote& remote);

  // The gateway has nothing to do, for `time` at most.
  virtual void on_idle(Duration time) = 0;
  // It waits for its launcher.
  virtual void on_blocked() = 0;
  virtual Result<void> on_connect(int near, Remote& remote) = 0;

  [[nodiscard]] Duration until_alarm() const { return alarm_ - now_; }
  // No further than the alarm.
  void advance(Duration time);

  std::list<Remote> remotes;
  net::TransportAddress client;  // Whoever calls a published port next.
  int shortage = 0;              // The next new socket fails with this.

 private:
  friend struct Mocks;

  std::map<int, Remote*> by_near_end_;
  Duration now_ = Duration::seconds(1);
  int timer_ = -1;  // An eventfd, in place of the resolver's timerfd.
  Duration alarm_ = Duration::forever();
  int busy_turns_ = 0;
};

}  // namespace cordon::fuzz::gateway
