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

  // From either of these until it is reset, forgotten, or closed by both ends. It does not stay for
  // TIME_WAIT.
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

  // A muted block follows a conversation that its owner holds: nothing that it sends leaves. These
  // two stand in for `connect` and `accept`, and give the sequence number of the first byte to
  // send.
  uint32_t connect_muted(const Envelope& envelope);
  uint32_t accept_muted(const Segment& opening);
  void set_send_scale(uint8_t scale);
  // The sequence number that the peer's window ends at.
  [[nodiscard]] uint32_t send_limit() const;
  void note_sent(size_t size);
  // All but the data and the FIN. It acknowledges nothing that has not been sent, and has a SYN
  // only if it answers ours.
  News input_header(const Segment& segment);
  // The next in order, from one segment, and before any FIN.
  void input_data(Bytes data, bool ends);

 private:
  class Stage;
  struct Callbacks;

  void dial(const Envelope& envelope);
  void adopt(tcp_pcb* pcb);
  void accept_by(uint16_t port, FunctionRef<void()> input);
  void close_down(bool with_reset);

  Engine& engine_;
  ByteRing& received_;
  tcp_pcb* pcb_ = nullptr;
  News news_;
  bool is_muted_ = false;
  Envelope incoming_;  // While muted.
  uint64_t bytes_sent_ = 0;
  uint64_t bytes_received_ = 0;
};

}  // namespace cordon::net
