#pragma once

#include <deque>

#include "netstack/endpoints/environment.h"
#include "platform/base/unique_fd.h"

namespace cordon::packet {

// The packet socket, and the frames that wait for room in it.
class Device {
 public:
  Device(net::Environment& environment, UniqueFd socket)
      : environment_(environment), socket_(std::move(socket)), charge_(environment.memory()) {}

  // `on_ready` is called when there may be something for `receive` or `flush` to do, and then not
  // again until `rearm`.
  Result<void> start(std::function<void()> on_ready);
  void rearm();

  // EAGAIN if there is none. One that the host could not pass on is empty.
  Result<Bytes> receive(MutableBytes buffer);

  // As on any link, it may be lost.
  void send(Bytes frame);
  void flush();
  [[nodiscard]] bool has_backlog() const { return !backlog_.empty(); }

 private:
  // False if the socket is full.
  bool write(Bytes frame);

  net::Environment& environment_;
  UniqueFd socket_;
  std::unique_ptr<net::Environment::Watch> watch_;
  std::deque<std::vector<std::byte>> backlog_;
  Charge charge_;
  bool is_dead_ = false;
};

}  // namespace cordon::packet
