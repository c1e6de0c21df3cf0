#pragma once

#include "netstack/endpoints/tcp.h"
#include "netstack/lwip/engine.h"

namespace cordon::net {

// lwIP's state of one connection. It buffers nothing: it is given only what the peer has room for,
// and hands on all that arrives.
class TcpBlock {
 public:
  // What one packet has done.
  struct News {
    bool connected = false;
    bool data = false;
    bool ended = false;  // The peer's FIN.
    bool reset = false;
  };

  // The handshake announces the smaller, and a window never closes by more than the data in it.
  static constexpr uint32_t kSmallestWindow = 64 << 10;
  static constexpr uint32_t kLargestWindow = 256 << 10;

  // Data goes to `received`.
  TcpBlock(Engine& engine, ByteRing& received) : engine_(engine), received_(received) {}
  TcpBlock(const TcpBlock&) = delete;
  TcpBlock& operator=(const TcpBlock&) = delete;
  ~TcpBlock() { forget(); }

  // From either of these until it is reset, forgotten, or closed by both ends. There is no
  // TIME_WAIT, since no packet is ever late.
  [[nodiscard]] bool is_open() const { return pcb_ != nullptr; }
  void connect(const Envelope& envelope);
  void accept(const Packet& opening);

  [[nodiscard]] TcpState state() const;
  [[nodiscard]] TcpStatistics statistics() const;
  void reset();
  // Closes without a word to the peer.
  void forget();

  // The rest need it to be open.
  News input(const Packet& packet);
  // Sends from the front of `data` what the peer has room for, and says how much that was.
  size_t send(const ByteRing& data);
  [[nodiscard]] size_t in_flight() const;
  void send_end();
  // Lets `received` grow to `size` bytes.
  void open_window(uint32_t size);

 private:
  class Stage;
  struct Callbacks;

  void adopt(tcp_pcb* pcb);
  void close_down(bool with_reset);

  Engine& engine_;
  ByteRing& received_;
  tcp_pcb* pcb_ = nullptr;
  News news_;
  uint64_t bytes_sent_ = 0;
  uint64_t bytes_received_ = 0;
};

}  // namespace cordon::net
