#pragma once

#include "sentry/socket/inet/inet_socket.h"

namespace cordon::sentry {

class TcpSocket final : public InetSocket {
 public:
  TcpSocket(const std::shared_ptr<Network>& network, int32_t family, net::TcpRef endpoint,
            Charge charge);

  void close() override;
  void linger(Task& task) override;
  Events poll() override;
  Result<void> connect(Task& task, const SocketAddress& address) override;
  Result<void> finish_connecting() override;
  Result<void> shutdown(int32_t how) override;
  [[nodiscard]] Result<SocketAddress> peer_address() const override;
  [[nodiscard]] Result<SocketAddress> caller_address() const override;
  Result<void> listen(Task& task, uint32_t backlog) override;
  Result<SocketRef> accept(bool may_wait) override;
  [[nodiscard]] bool is_listening() const override { return state() == State::kListen; }
  Result<size_t> send(Task& task, Source& source, Outgoing& message) override;
  Result<size_t> receive(Task& task, Sink& sink, Incoming& message) override;
  [[nodiscard]] Result<size_t> measure(uint32_t request) const override;
  [[nodiscard]] Result<size_t> bytes_to_read() const override;
  [[nodiscard]] size_t bytes_unsent() const override { return tcp_->unsent(); }

 private:
  using State = net::TcpState;

  // What connect has told the guest, which lags behind the endpoint's state.
  enum class Phase : uint8_t { kUnconnected, kConnecting, kConnected };

  void announce(net::Changes happened) override;
  [[nodiscard]] bool is_connected() const override;

  // As Linux would report it.
  [[nodiscard]] State state() const;
  // It had a connection, or tried for one, and that is over.
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] bool is_receiving_over() const;
  [[nodiscard]] bool is_sending_over() const { return send_shut_ || has_ended(); }
  [[nodiscard]] bool has_enough_to_read() const;
  [[nodiscard]] bool is_writable() const;

  void disconnect();
  // EAGAIN, and the waiters are told when it is writable.
  Errno await_room();
  Result<void> connect_for_sending(Task& task, Outgoing& message);
  Result<size_t> read_piece(Sink& sink, uint32_t flags);
  Result<size_t> receive_nothing(bool has_received);

  // In tcp_options.cpp.
  Result<void> set_protocol_option(int32_t name, const Source& value) override;
  [[nodiscard]] Result<ByteString> get_protocol_option(int32_t name) const override;

  net::TcpRef tcp_;
  Phase phase_ = Phase::kUnconnected;
  bool awaits_room_ = false;
};

}  // namespace cordon::sentry
