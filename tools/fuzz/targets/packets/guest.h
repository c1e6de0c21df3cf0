#pragma once

#include "netstack/endpoints/stack.h"
#include "tools/fuzz/targets/packets/script.h"

namespace cordon::fuzz::packets {

// The owner of the stack's endpoints. It keeps to their preconditions, as the socket layer does.
class Guest {
 public:
  // While `are_streams_spoilt` is false, what TCP receives must be `stream_at`'s bytes.
  Guest(net::Stack& stack, const bool& are_streams_spoilt)
      : stack_(stack), are_streams_spoilt_(are_streams_spoilt) {}
  ~Guest() { close_all(); }

  // Each acts on a socket that the script names, and opens one there if need be.
  void listen(Script& script);
  void connect(Script& script);
  void bind(Script& script);
  void configure(Script& script);
  void send(Script& script);
  void receive(Script& script);
  void end(Script& script);

  void close_all();
  [[nodiscard]] uint64_t most_written() const { return most_written_; }

 private:
  struct Socket {
    [[nodiscard]] net::Endpoint* endpoint() const;

    net::TcpRef tcp;
    net::DatagramRef datagrams;
    net::Protocol protocol = net::Protocol::kTcp;
    bool is_v4 = false;
    uint64_t written = 0;
    uint64_t read = 0;
  };

  Socket* choose(Script& script);
  void observe(Socket& socket, uint8_t habit);
  void accept(Socket& listener);
  void read(Socket& socket, size_t limit);
  void write(Socket& socket, size_t size);
  static void close(Socket& socket);

  net::Stack& stack_;
  const bool& are_streams_spoilt_;
  // Four for TCP, three for UDP and one for ping.
  std::array<Socket, 8> sockets_;
  uint64_t most_written_ = 0;
};

}  // namespace cordon::fuzz::packets
