#pragma once

#include <deque>

#include "netstack/gateway/protocol/packet_socket.h"
#include "netstack/gateway/server/loop.h"

namespace cordon::gateway::server {

// The gateway's end of the control socket. Notices wait here while the sentry does not read, and
// once too many do, its requests are left unread too.
class SentryLink {
 public:
  // Gets each request; EBADMSG for a packet that is none; and at last EPIPE, if the sentry goes.
  using Handler = std::function<void(const Result<Request>&)>;

  SentryLink(Loop& loop, UniqueFd socket, size_t most_waiting, Handler handler);

  Result<void> start() { return watch_.set(socket_.fd(), EPOLLIN); }
  [[nodiscard]] bool is_open() const { return is_open_; }
  [[nodiscard]] bool is_congested() const { return waiting_.size() >= most_waiting_; }

  void send(const Notice& notice, UniqueFd flow = {});
  // Drops what is waiting, and hears no more.
  void close();

 private:
  struct Parcel {
    Notice notice;
    UniqueFd flow;
  };

  void serve(uint32_t events);
  void flush();
  void settle();

  PacketSocket socket_;
  size_t most_waiting_;
  Handler handler_;
  Watch watch_;
  std::deque<Parcel> waiting_;
  bool is_open_ = true;
};

}  // namespace cordon::gateway::server
