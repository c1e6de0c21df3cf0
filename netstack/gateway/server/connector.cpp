#include "netstack/gateway/server/connector.h"

namespace cordon::gateway::server {

Connector::Connector(Loop& loop, const Limits& limits, Connected connected)
    : limits_(limits),
      connected_(std::move(connected)),
      watch_(loop, [this](uint32_t /*events*/) { end_attempt(socket_.take_error()); }),
      timer_(loop, [this] { end_attempt(Errno{ETIMEDOUT}); }) {}

void Connector::start(std::vector<net::IpAddress> addresses, uint16_t port) {
  addresses_ = std::move(addresses);
  port_ = port;
  try_next();
}

void Connector::try_next() {
  while (tried_ < addresses_.size()) {
    const Result<void> begun = begin_attempt(addresses_[tried_++]);
    if (begun.ok()) return;
    note(begun.error());
  }
  connected_(error_.value_or(Errno{EHOSTUNREACH}));
}

Result<void> Connector::begin_attempt(const net::IpAddress& address) {
  socket_ = {};  // First, in case there is no descriptor to spare.
  socket_ = TRY(HostSocket::connect(net::Protocol::kTcp, {address, port_}));
  TRY(watch_.set(socket_.fd(), EPOLLOUT));
  if (tried_ < addresses_.size()) timer_.set(limits_.connect);
  return {};
}

void Connector::end_attempt(const Result<void>& result) {
  watch_.clear();
  timer_.clear();
  if (result.ok()) return connected_(std::move(socket_));
  note(result.error());
  try_next();
}

// The first error is the most telling, unless it only says that the host lacks a kind of address.
void Connector::note(Errno error) {
  if (!error_ || error_->code == ENETUNREACH || error_->code == EADDRNOTAVAIL) error_ = error;
}

}  // namespace cordon::gateway::server
