// A connection's life when its peer is beyond a carrier.
#include "netstack/stack/connection.h"

namespace cordon::net {
namespace {

// For each listener. There are no SYN cookies.
constexpr size_t kMostHalfOpen = 1024;

}  // namespace

Result<void> Connection::start_session(const Envelope& envelope, const Route& route) {
  Environment& environment = core_.environment();
  Charge charge = TRY(Charge::of(environment.memory(), Session::kCost));
  const Session::Parts parts{
      environment, *core_.carriers().find(route.interface), block_, unsent_, received_, settings_};
  session_ = std::make_unique<Session>(parts, envelope, route, std::move(charge));
  leads_out_ = false;
  return {};
}

// As on Linux, a call that finds no room is dropped, and the caller tries again. A caller that has
// been silent for a whole timeout makes way, so calls from forged addresses hold no place for long.
void Connection::take_call(const Segment& opening, const Route& route) {
  Budget& memory = core_.environment().memory();
  if (is_full() || memory.left() < memory.limit() / 4) return;
  if (half_open_.size() == kMostHalfOpen) {
    if (half_open_.front()->statistics().retransmissions == 0) return;
    half_open_.front()->finish();
  }
  auto charge = Charge::of(memory, kCost);
  if (!charge.ok()) return;
  const Ref connection = offspring(charge.take());
  connection->local_ = opening.envelope.destination;
  connection->remote_ = opening.envelope.source;
  if (!connection->start_session({connection->local_, connection->remote_}, route).ok()) return;
  core_.add_connection(connection->ends(), connection);
  connection->listener_ = this;
  connection->place_ = half_open_.insert(half_open_.end(), connection);
  connection->session_->accept(opening);
  connection->watch_session();
}

void Connection::input(const Segment& segment) {
  // The end of the handshake is ignored until there is room, and the SYN-ACK repeated.
  if (listener_ != nullptr && listener_->is_full() && !segment.has(Segment::kReset)) return;

  const TcpState before = block_.state();
  const size_t unread = received_.size();
  const size_t unacknowledged = unsent_.size();
  const TcpBlock::News news = session_->input(segment);
  if (unsent_.size() != unacknowledged) announce(kRoom);
  if (news.connected && listener_ != nullptr) {
    Connection& listener = *std::exchange(listener_, nullptr);
    listener.answered_.splice(listener.answered_.end(), listener.half_open_, place_);
    ports().add(*this);
    listener.announce(kInput);
  }
  if (!block_.is_open() && !news.reset && before != TcpState::kLastAck) {
    core_.carriers().time_wait().remember(session_->header());
  }
  if (react(news, before, unread)) push_later();
}

// Segments that have come together get one answer.
void Connection::push_later() {
  if (std::exchange(is_push_due_, true)) return;
  core_.defer([connection = self()] {
    connection->is_push_due_ = false;
    if (connection->session_) connection->push();
  });
}

void Connection::push_session() {
  const bool is_done = session_->flush({.is_ending = is_ending_, .is_orphan = is_orphan_});
  if (!is_done && !std::exchange(is_held_up_, true)) core_.carriers().await_room(self());
  is_stalled_ = !unsent_.empty();
  watch_session();
}

void Connection::resume() {
  is_held_up_ = false;
  if (session_) push();
}

// Most ACKs put the deadline off. It is cheaper to wake too early now and then than to move it.
void Connection::watch_session() {
  const Duration deadline = session_->deadline();
  if (deadline >= (deadline_ ? (*deadline_)->first : Duration::forever())) return;
  clear_deadline();
  deadline_ = core_.add_deadline(deadline, *this);
}

void Connection::time_out_session() {
  clear_deadline();
  const Result<void> outcome = session_->time_out();
  if (outcome.ok()) return push();
  if (listener_ == nullptr) session_->reset();
  fail(outcome.error());
}

void Connection::note(const Setback& setback) {
  const Result<void> outcome = session_->note(setback);
  if (outcome.ok()) return push_later();
  fail(outcome.error());
}

void Connection::fail(Errno error) {
  set_error(error);
  finish();
}

bool Connection::incur_debt() {
  if (session_) session_->incur_debt();
  return has_debt();
}

}  // namespace cordon::net
