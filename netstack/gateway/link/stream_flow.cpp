#include "netstack/gateway/link/stream_flow.h"

#include <algorithm>

namespace cordon::gateway {
namespace {

// How long the remote host may take nothing of what a guest has left behind. A reset is meant to be
// prompt, so it waits only for a host that is reading.
constexpr Duration kPatienceAfterClose = Duration::seconds(60);
constexpr Duration kPatienceAfterReset = Duration::seconds(1);

}  // namespace

std::shared_ptr<StreamFlow> StreamFlow::create(FlowOwner& owner, FlowId id, Charge charge,
                                               net::FarEndRef far_end) {
  auto flow = std::make_shared<StreamFlow>(owner, id, std::move(charge), std::move(far_end));
  flow->endpoint().observe([weak = std::weak_ptr(flow)](net::Changes changes) {
    if (const auto self = weak.lock()) self->on_change(changes);
  });
  return flow;
}

void StreamFlow::start() {
  keep_alive_wanted_ = far_end_->keep_alive();
  far_end_->answer();
  if (!has_ended()) relay(/*with_input=*/false);
}

void StreamFlow::serve() {
  waits_for_room_ = false;
  relay(/*with_input=*/true);
}

// Output leaves from here, on the thread that wrote it, and a reader that has made room fetches its
// own input. Both save waking another thread.
void StreamFlow::on_change(net::Changes changes) {
  if (is_frozen()) return;
  if (is_opening()) {
    if (has_guest_gone()) close();
    return;
  }
  if ((changes & net::kState) != 0 && !has_guest_gone()) {
    keep_alive_wanted_ = far_end_->keep_alive();
  }
  relay(/*with_input=*/(changes & net::kRoom) != 0);
}

void StreamFlow::relay(bool with_input) {
  // Its own calls into the stack lead back here. Their effects are seen below.
  if (is_relaying_ || is_connecting()) return;
  is_relaying_ = true;
  if (with_input && !relay_input().ok()) return fail(Errno{ECONNRESET});
  size_t sent = 0;
  if (!waits_for_room_ && !is_output_lost_) {
    const Result<void> output = relay_output(sent);
    waits_for_room_ = output.failed_with(EAGAIN);
    if (output.failed_with(EPIPE)) is_output_lost_ = true;
    if (!output.ok() && !waits_for_room_ && !is_output_lost_) return fail(Errno{ECONNRESET});
  }
  is_relaying_ = false;
  owner().note_sent(*this, sent);
  if (has_guest_gone() && backlog() != 0 && (sent != 0 || !give_up_)) renew_patience();
  end_or_wait();
}

Result<void> StreamFlow::relay_input() {
  for (int count = 0; count < kFramesPerTurn && wants_input(); ++count) {
    const Result<void> taken = take_frame();
    if (taken.failed_with(EPIPE)) is_input_over_ = is_output_lost_ = true;
    if (!taken.ok()) return taken.failed_with(EAGAIN) || is_input_over_ ? Result<void>() : taken;
  }
  return {};
}

Result<void> StreamFlow::take_frame() {
  Frame frame{};
  const auto receive = [&](MutableBytes buffer) -> Result<size_t> {
    const PacketSocket::Received received = TRY(socket().receive(buffer));
    frame = received.frame;
    return frame == Frame::kData ? received.body.size() : 0;
  };
  // With nobody to read it, input is dropped: the remote host may not read until it has written.
  if (has_guest_gone() || has_received_end_) {
    TRY(receive(owner().inbox()));
    return has_guest_gone() ? Result<void>() : Errno{EBADMSG};
  }
  // Nothing waits in the far end, so the frame goes straight there, in one piece.
  TRY(endpoint().send(kMaxFrameBody, receive));
  if (frame == Frame::kData) return {};
  if (frame != Frame::kEnd) return Errno{EBADMSG};
  has_received_end_ = true;
  endpoint().end_sending();
  return {};
}

// Fails with EAGAIN if there is more to send, whether the socket is full or the turn is over.
Result<void> StreamFlow::relay_output(size_t& sent) {
  if (const net::KeepAlive wanted = keep_alive_wanted_; wanted != keep_alive_sent_) {
    const KeepAliveBody body{wanted.enabled, wanted.idle, wanted.interval, wanted.count};
    TRY(socket().send(Frame::kKeepAlive, bytes_of(body)));
    keep_alive_sent_ = wanted;
  }
  for (int count = 0; !endpoint().received().empty(); ++count) {
    if (count == kFramesPerTurn) return Errno{EAGAIN};
    const size_t size = TRY(send_data());
    sent += size;
    endpoint().consume(size);
  }
  if (owes_end()) {
    TRY(socket().send(Frame::kEnd));
    has_sent_end_ = true;
  }
  return {};
}

Result<size_t> StreamFlow::send_data() {
  const ByteRing& waiting = endpoint().received();
  const size_t size = std::min(waiting.size(), kMaxFrameBody);
  Bytes body;
  // Only a frame that wraps around the ring is copied.
  const auto gather = [&](Bytes piece) -> Result<size_t> {
    if (piece.size() == size) {
      body = piece;
    } else {
      const MutableBytes outbox = owner().outbox();
      body = outbox.first(body.size() + copy_bytes(outbox.subspan(body.size()), piece));
    }
    return piece.size();
  };
  TRY(waiting.show(0, size, gather));
  TRY(socket().send(Frame::kData, body));
  return size;
}

void StreamFlow::end_or_wait() {
  if (has_guest_gone() && backlog() == 0) return close();
  if (endpoint().unsent() == 0) {
    if (is_input_over_) return has_received_end_ ? close() : fail(Errno{ECONNRESET});
  } else if (is_output_lost_ && endpoint().received().size() >= kMaxFrameBody / 2) {
    // A reset waits behind the data that came before it, but not for a guest that only writes.
    return fail(Errno{ECONNRESET});
  }
  if (wants_input()) watch().expect_input();
  if (waits_for_room_ && !is_output_lost_) watch().expect_room();
}

void StreamFlow::renew_patience() {
  if (!give_up_) {
    patience_ = endpoint().take_error().ok() ? kPatienceAfterClose : kPatienceAfterReset;
    give_up_ = owner().environment().create_timer([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->fail(Errno{ETIMEDOUT});
    });
  }
  give_up_->set(owner().environment().now() + patience_);
}

void StreamFlow::fail(Errno error) {
  if (has_ended()) return;
  endpoint().observe(nullptr);
  far_end_->refuse(error);
  endpoint().disconnect();
  close();
}

void StreamFlow::close() {
  end();
  endpoint().close();
}

size_t StreamFlow::backlog() const {
  if (is_opening() || is_output_lost_) return 0;
  return endpoint().received().size() + far_end_->awaited() + (owes_end() ? 1 : 0);
}

bool StreamFlow::is_connecting() const {
  const net::TcpState state = endpoint().state();
  return state == net::TcpState::kSynSent || state == net::TcpState::kSynReceived;
}

bool StreamFlow::has_guest_gone() const { return endpoint().state() == net::TcpState::kClosed; }

bool StreamFlow::owes_end() const { return endpoint().has_peer_ended() && !has_sent_end_; }

bool StreamFlow::wants_input() const {
  // After a kEnd, all that can come is the socket's close.
  return !is_input_over_ && (has_received_end_ || endpoint().unsent() == 0);
}

}  // namespace cordon::gateway
