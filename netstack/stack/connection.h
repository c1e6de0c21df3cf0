#pragma once

#include "netstack/lwip/tcp_block.h"
#include "netstack/stack/core.h"
#include "netstack/stack/remote/session.h"

namespace cordon::net {

// A TCP endpoint: the guest's, or the far end that an uplink holds. connection.cpp has its life as
// a connection, listening.cpp how calls reach it, and remote/remote_connection.cpp what differs
// when the peer is beyond a carrier.
//
// A call from inside that cannot be answered yet, because the backlog is full or the uplink must
// ask first, is a Connection that holds the caller's SYN. So the caller never has to send it again.
class Connection final : public MemberOf<TcpEndpoint>, public FarEnd {
 public:
  Connection(Core& core, IpAddress any, Charge charge);

  // The far end of a call to the outside, and of one from there.
  static FarEndRef offered(Core& core, Packet opening, Charge charge);
  static Result<FarEndRef> calling(Core& core, TransportAddress source,
                                   TransportAddress destination);

  // For the core.
  [[nodiscard]] bool is_far_end() const { return is_far_end_; }
  void input(const Packet& packet);
  void take_call(Packet opening, Charge charge);
  void time_out();
  // Leaves the tables, with no word to the peer.
  void finish();
  [[nodiscard]] Listing listing() const override;

  // For the carriers.
  void take_call(const Segment& opening, const Route& route);
  // 0 unless the peer is beyond one. The next three need that.
  [[nodiscard]] uint32_t carrier_interface() const {
    return session_ ? session_->route().interface : 0;
  }
  void input(const Segment& segment);
  void note(const Setback& setback);
  void fail(Errno error);
  [[nodiscard]] bool believes(const Setback& setback) const {
    return session_ && session_->believes(setback);
  }
  void resume();
  // Says whether there is any.
  bool incur_debt();
  [[nodiscard]] bool has_debt() const { return session_ && session_->has_debt(); }

  void configure(const Settings& settings) override;
  Result<void> bind(TransportAddress address) override;
  void close() override;

  [[nodiscard]] TcpState state() const override;
  [[nodiscard]] TcpStatistics statistics() const override;
  Result<void> listen(uint32_t backlog) override;
  Result<TcpRef> accept() override;
  Result<void> connect(TransportAddress peer) override;
  void disconnect() override;
  [[nodiscard]] size_t room() const override;
  Result<size_t> send(size_t limit, Filler filler) override;
  [[nodiscard]] size_t unsent() const override { return unsent_.size() + block_.in_flight(); }
  void end_sending() override;
  void refuse_data() override { refuses_data_ = true; }
  [[nodiscard]] const ByteRing& received() const override { return received_; }
  void consume(size_t size) override;
  [[nodiscard]] bool has_peer_ended() const override { return has_peer_ended_; }

  TcpEndpoint& endpoint() override { return *this; }
  void answer() override;
  void refuse(Errno error) override;
  [[nodiscard]] size_t awaited() const override;
  [[nodiscard]] KeepAlive keep_alive() const override;

 private:
  using Ref = std::shared_ptr<Connection>;
  using Queue = std::list<Ref>;

  Ref self() { return std::static_pointer_cast<Connection>(shared_from_this()); }
  [[nodiscard]] Ends ends() const { return {local_, remote_}; }
  [[nodiscard]] Connection* peer() const;
  [[nodiscard]] bool is_live() const { return block_.is_open() || opening_.has_value(); }
  [[nodiscard]] bool may_send() const;
  [[nodiscard]] size_t send_buffer() const;
  [[nodiscard]] bool is_full() const { return answered_.size() > backlog_; }

  Result<void> call(Envelope envelope, const Route& route);
  // Says whether the connection goes on.
  bool react(const TcpBlock::News& news, TcpState before, size_t unread);
  void push();
  void open_window();
  void abort();
  void set_deadline(Duration delay);
  void clear_deadline();

  Result<void> start_session(const Envelope& envelope, const Route& route);
  void push_later();
  void push_session();
  void watch_session();
  void time_out_session();

  Ref offspring(Charge charge);
  void hold(Packet opening);
  void pick_up();
  void turn_away(Errno error);
  void admit_callers();
  void stop_listening();

  ByteRing unsent_;
  ByteRing received_;
  TcpBlock block_;
  bool is_far_end_ = false;
  bool leads_out_ = false;  // Its peer is a far end.
  bool is_orphan_ = false;  // Closed by its owner, and still saying goodbye.
  bool is_ending_ = false;
  bool refuses_data_ = false;
  bool is_stalled_ = false;  // The peer has no room, so the owner may be waiting for kRoom.
  bool has_peer_ended_ = false;
  std::optional<Core::Deadlines::iterator> deadline_;

  // While its peer is beyond a carrier, `unsent_` also holds what is on its way:
  std::unique_ptr<Session> session_;
  bool is_push_due_ = false;
  bool is_held_up_ = false;

  // While it is a call that has not been answered:
  std::optional<Packet> opening_;
  Connection* listener_ = nullptr;
  Queue::iterator place_;  // In the listener's `callers_`, or with a session `half_open_`.

  // While it listens:
  uint32_t backlog_ = 0;
  Queue answered_;
  Queue callers_;
  Queue half_open_;
};

}  // namespace cordon::net
