#pragma once

#include "sentry/fs/pipe/byte_queue.h"
#include "sentry/socket/inet/inet_socket.h"

namespace cordon::sentry {

// UDP and ping. Sending never waits.
class DatagramSocket final : public InetSocket {
 public:
  DatagramSocket(const std::shared_ptr<Network>& network, SocketKind kind,
                 net::DatagramRef endpoint, Charge charge);

  void close() override { mailbox_->close(); }
  Events poll() override;
  Result<void> connect(Task& task, const SocketAddress& address) override;
  Result<void> shutdown(int32_t how) override;
  [[nodiscard]] Result<SocketAddress> peer_address() const override;
  Result<size_t> send(Task& task, Source& source, Outgoing& message) override;
  Result<size_t> receive(Task& task, Sink& sink, Incoming& message) override;
  [[nodiscard]] Result<size_t> measure(uint32_t request) const override;
  [[nodiscard]] Result<size_t> bytes_to_read() const override;
  [[nodiscard]] size_t bytes_unsent() const override { return payload_.size(); }

 private:
  // Where a datagram is to go, and how.
  struct Label {
    net::TransportAddress peer;
    net::DatagramEndpoint::Hints hints;
  };

  void announce(net::Changes happened) override;
  [[nodiscard]] bool is_connected() const override { return mailbox_->is_connected(); }
  Result<void> set_protocol_option(int32_t name, const Source& value) override;
  [[nodiscard]] Result<ByteString> get_protocol_option(int32_t name) const override;

  Result<void> check_echo_request(const Source& source) const;
  Result<net::TransportAddress> parse_destination(const SocketAddress& address) const;
  Result<Label> label_for(const Outgoing& message) const;
  [[nodiscard]] size_t max_payload(const net::IpAddress& peer) const;
  Result<void> append(Source& source, const Label& label);
  Result<void> dispatch(const Label& label);

  Result<size_t> copy_out(const net::Datagram& datagram, Sink& sink, Incoming& message) const;
  Result<size_t> receive_fault(Sink& sink, Incoming& message);

  net::DatagramRef mailbox_;
  // The datagram that is being put together. Between calls it has a label, and is held back by
  // MSG_MORE or UDP_CORK.
  ByteQueue payload_;
  std::optional<Label> corked_;
};

}  // namespace cordon::sentry
