#pragma once

#include "netstack/gateway/server/flow.h"
#include "netstack/gateway/server/host_socket.h"
#include "netstack/gateway/sites/site_check.h"

namespace cordon::gateway::server {

// Relays one connection between a flow's socket and a host's.
//
// The peer's bytes stay in the host's socket until the flow's has taken them. Of the guest's, it
// holds only those that await the site check and the rest of a frame that the host would not take.
class TcpFlow final : public Flow {
 public:
  struct Guard {
    SiteCheck check;
    std::function<void(std::string site)> refused;
  };

  TcpFlow(Flows& flows, PacketSocket guest, HostSocket host, std::optional<Guard> guard = {});

 private:
  // From the guest to the peer.
  enum class Outbound : uint8_t {
    kOpen,
    kEnding,  // The guest has ended its stream, and some is still held.
    kEnded,   // The host has all of it, and its end.
    kCut,     // The guest has closed without ending its stream.
    kBroken,  // The host takes no more.
  };
  // From the peer to the guest.
  enum class Inbound : uint8_t { kOpen, kBlocked, kEnded };

  Result<void> serve_guest(uint32_t events) override;
  void note_left_open() override { was_left_open_ = true; }
  Result<void> serve_host(uint32_t events);
  Result<void> settle();
  [[nodiscard]] bool wants_frames() const;

  Result<void> take_frame();
  Result<void> run_out_of_frames();
  Result<void> pass_outbound(Bytes fresh);
  Result<size_t> review(Bytes unchecked);
  size_t write(Bytes bytes);
  void break_outbound(Errno error);

  Result<void> pass_inbound();
  bool offer(Frame frame, Bytes body);

  void lose_guest();
  Result<void> see_delivered();
  Result<void> take_last_frames();
  Errno give_up();

  HostSocket host_;
  Watch host_watch_;
  std::optional<Guard> guard_;

  Outbound outbound_ = Outbound::kOpen;
  Inbound inbound_ = Inbound::kOpen;
  std::vector<std::byte> held_;
  size_t cleared_ = 0;  // How many at the front of `held_` wait only for the host.
  uint64_t written_ = 0;
  Duration last_write_ = Loop::now();
  size_t dropped_ = 0;      // Since the outbound side broke.
  bool is_reset_ = false;   // A write has taken the error that a read would have ended with.
  bool has_guest_ = true;   // Until it hangs up. Its last frames may still be unread then.
  bool has_frames_ = true;  // Until those have been read too.
  bool was_left_open_ = false;

  // For when the guest has gone.
  Timer delivery_timer_;
  Duration pause_;
  Duration last_progress_;
  uint64_t delivered_ = 0;
};

}  // namespace cordon::gateway::server
