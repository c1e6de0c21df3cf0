#pragma once

#include "netstack/gateway/link/flow.h"

namespace cordon::gateway {

// Relays a TCP connection between its far end and its socket. Output is what the guest sends.
//
// It holds no data: output waits in the far end until the socket has taken it, and input waits in
// the socket until the far end has passed on the frame before.
class StreamFlow final : public Flow {
 public:
  // `far_end` has been offered, or is calling the guest.
  static std::shared_ptr<StreamFlow> create(FlowOwner& owner, FlowId id, Charge charge,
                                            net::FarEndRef far_end);
  StreamFlow(FlowOwner& owner, FlowId id, Charge charge, net::FarEndRef far_end)
      : Flow(owner, id, std::move(charge)), far_end_(std::move(far_end)) {}

  void fail(Errno error) override;
  [[nodiscard]] size_t backlog() const override;

 private:
  void start() override;
  void serve() override;
  void on_change(net::Changes changes);

  [[nodiscard]] net::TcpEndpoint& endpoint() const { return far_end_->endpoint(); }
  [[nodiscard]] bool is_connecting() const;
  [[nodiscard]] bool has_guest_gone() const;
  [[nodiscard]] bool wants_input() const;
  [[nodiscard]] bool owes_end() const;

  void relay(bool with_input);
  Result<void> relay_input();
  Result<void> take_frame();
  Result<void> relay_output(size_t& sent);
  Result<size_t> send_data();
  void end_or_wait();
  void renew_patience();
  void close();

  net::FarEndRef far_end_;
  net::KeepAlive keep_alive_wanted_;
  net::KeepAlive keep_alive_sent_;
  std::unique_ptr<net::Environment::Timer> give_up_;  // Once the guest has gone.
  Duration patience_;
  bool is_relaying_ = false;
  bool waits_for_room_ = false;
  bool has_sent_end_ = false;
  bool has_received_end_ = false;
  bool is_output_lost_ = false;  // The gateway has closed the socket,
  bool is_input_over_ = false;   // and all that it had sent has been read.
};

}  // namespace cordon::gateway
