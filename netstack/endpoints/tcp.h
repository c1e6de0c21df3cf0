#pragma once

#include "netstack/endpoints/endpoint.h"
#include "platform/base/duration.h"

namespace cordon::net {

// The numbers are Linux's.
enum class TcpState : uint8_t {
  kEstablished = 1,
  kSynSent,
  kSynReceived,
  kFinWait1,
  kFinWait2,
  kClosed = 7,  // No endpoint is ever in TIME_WAIT.
  kCloseWait,
  kLastAck,
  kListen,
  kClosing,
};

// For TCP_INFO and listings. Sizes are in bytes.
struct TcpStatistics {
  uint32_t segment_size = 0;
  uint32_t congestion_window = 0;
  uint32_t slow_start_threshold = 0;
  uint32_t send_window = 0;
  uint32_t receive_window = 0;
  uint8_t send_scale = 0;
  uint8_t receive_scale = 0;
  uint8_t retransmissions = 0;
  Duration retransmission_timeout;
  uint64_t bytes_acknowledged = 0;
  uint64_t bytes_received = 0;
  uint32_t backlog = 0;  // These two are a listener's.
  uint32_t waiting_connections = 0;
};

class TcpEndpoint;
using TcpRef = std::shared_ptr<TcpEndpoint>;

class TcpEndpoint : public Endpoint {
 public:
  [[nodiscard]] virtual TcpState state() const = 0;
  [[nodiscard]] virtual TcpStatistics statistics() const = 0;

  // In kClosed or kListen. Binds a free port if need be. `backlog` + 1 connections may wait to be
  // accepted, and further callers wait in kSynSent. EADDRINUSE.
  virtual Result<void> listen(uint32_t backlog) = 0;
  // EAGAIN if none is waiting. It may have been reset since, and then has the error.
  virtual Result<TcpRef> accept() = 0;

  // In kClosed. Starts to connect, which ends in kEstablished, or in kClosed with an error, perhaps
  // before this returns. "Any" stands for loopback. ENETUNREACH, EADDRNOTAVAIL, EINVAL.
  virtual Result<void> connect(TransportAddress peer) = 0;
  // Resets the connection, or stops listening or connecting, and drops all data and any error. It
  // is then in kClosed and as new, except that it keeps a port that `bind` named.
  virtual void disconnect() = 0;

  // How much `send` would take. 0 unless it is connected and sending has not been ended.
  [[nodiscard]] virtual size_t room() const = 0;
  // Takes up to `limit` bytes and `room()`, neither of which is 0. If nothing is `unsent`, they are
  // filled in one piece. Fails as `filler` does. With no memory left it gives EAGAIN if a kRoom
  // will follow, and otherwise ENOMEM.
  virtual Result<size_t> send(size_t limit, Filler filler) = 0;
  // What `send` took and the peer has not acknowledged.
  [[nodiscard]] virtual size_t unsent() const = 0;
  // Sends a FIN after the data. `state` moves on only when the FIN leaves.
  virtual void end_sending() = 0;
  // From now on, data that arrives resets the connection, and gives ECONNRESET here too.
  virtual void refuse_data() = 0;

  // This stays readable after a reset.
  [[nodiscard]] virtual const ByteRing& received() const = 0;
  // Drops the front of `received`, so that the peer may send more.
  virtual void consume(size_t size) = 0;
  // Whether the peer's FIN has come. A reset then gives EPIPE in place of ECONNRESET.
  [[nodiscard]] virtual bool has_peer_ended() const = 0;
};

}  // namespace cordon::net
