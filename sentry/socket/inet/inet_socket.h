#pragma once

#include "sentry/socket/inet/addresses.h"
#include "sentry/socket/inet/stored_options.h"
#include "sentry/socket/network.h"

namespace cordon::sentry {

// What TCP, UDP and ping sockets share: an endpoint, its address, and the options of levels IP and
// IPv6.
//
// The endpoint reports what happens to it before the call into the stack returns, and its error
// moves to the socket then. So the socket's error is always up to date.
class InetSocket : public Socket {
 public:
  static constexpr uint64_t kCost = 768;

  void identify(SocketIdentity identity) override;
  Result<void> bind(Task& task, const SocketAddress& address, uint32_t permissions) override;
  [[nodiscard]] SocketAddress local_address() const override;
  Result<void> set_option(Task& task, int32_t level, int32_t name, const Source& value) override;
  Result<ByteString> get_option(int32_t level, int32_t name) override;

 protected:
  // The subclass owns `endpoint`, and closes it.
  InetSocket(const std::shared_ptr<Network>& network, SocketKind kind, net::Endpoint& endpoint,
             Charge charge);

  // Tells the waiters.
  virtual void announce(net::Changes happened) = 0;
  [[nodiscard]] virtual bool is_connected() const = 0;
  // The level that is named as the protocol is. ENOPROTOOPT for an unknown option.
  virtual Result<void> set_protocol_option(int32_t name, const Source& value) = 0;
  [[nodiscard]] virtual Result<ByteString> get_protocol_option(int32_t name) const = 0;

  [[nodiscard]] int32_t family() const { return kind().family; }
  [[nodiscard]] bool is_ping() const { return !is_stream() && kind().protocol != IPPROTO_UDP; }
  // Each version of IP has an ICMP of its own, so a ping socket speaks only one.
  [[nodiscard]] bool is_v6_only() const {
    return stored_.has<SOL_IPV6, IPV6_V6ONLY>() || (is_ping() && family() == AF_INET6);
  }
  [[nodiscard]] net::Stack& stack() const { return network_->stack(); }

  void collect_error();
  // For an address that the guest has named as the peer's. EINVAL or ENETUNREACH.
  Result<void> check_peer(const net::IpAddress& ip, const SocketAddress& address) const;
  // Call before whatever gives the socket a port.
  Result<void> complete_bind();
  // For a socket that has just begun to serve. In a container, the host's clients can then call it.
  Result<void> await_host_port(Task& task) const;
  // That of the interface which leads to `destination`.
  [[nodiscard]] Result<uint32_t> path_mtu(const net::IpAddress& destination) const;

  Kernel& kernel_;
  std::shared_ptr<Network> network_;
  StoredOptions stored_;
  // By shutdown.
  bool receive_shut_ = false;
  bool send_shut_ = false;

 private:
  Result<net::TransportAddress> parse_own_address(const SocketAddress& address) const;
  Result<void> promise_address(const net::IpAddress& ip);
  Result<Network::Claim> claim_host_port(Task& task, net::TransportAddress own) const;
  [[nodiscard]] bool has_port() const { return endpoint_.local().port != 0; }
  // The index of the interface that the socket is tied to, or 0.
  [[nodiscard]] uint32_t device() const {
    return static_cast<uint32_t>(stored_.value<SOL_SOCKET, SO_BINDTOIFINDEX>());
  }

  // In inet_options.cpp.
  void configure_endpoint();
  Result<void> set_socket_option(Task& task, int32_t name, const Source& value);
  Result<void> set_ip_option(int32_t name, const Source& value);
  Result<void> set_ipv6_option(int32_t name, const Source& value);
  Result<void> set_traffic_class(int32_t level, int32_t name, int32_t number);
  Result<void> bind_to_interface(const Task& task, int32_t index);
  Result<void> set_multicast_source(const Source& value);
  Result<ByteString> get_socket_option(int32_t name);
  [[nodiscard]] Result<ByteString> get_ip_option(int32_t level, int32_t name) const;

  net::Endpoint& endpoint_;
  Charge charge_;
  // What bind named under IP_BIND_ADDRESS_NO_PORT. The endpoint gets it along with its port.
  std::optional<net::IpAddress> promised_address_;
  bool has_named_port_ = false;
  Octets4 multicast_source_{};
};

// Null if there is none.
const net::Interface* find_interface(const net::Stack& stack, uint32_t index);
// Whether an interface has `ip`.
bool is_own_address(const net::Stack& stack, const net::IpAddress& ip);

}  // namespace cordon::sentry
