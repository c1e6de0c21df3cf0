// How a call becomes a connection.
#include "netstack/stack/connection.h"

namespace cordon::net {
namespace {

// When Linux gives up sending its SYN again.
constexpr Duration kCallTimeout = Duration::seconds(127);

}  // namespace

Result<void> Connection::listen(uint32_t backlog) {
  const Core::Turn turn(core_);
  if (!is_listening_) {
    if (is_live()) return Errno{EINVAL};
    TRY(bind_any_port());
    if (ports().conflicts(*this, {named_.ip, local_.port})) return Errno{EADDRINUSE};
    local_.ip = named_.ip;
    remote_ = {any_};
    is_listening_ = true;
    ports().add(*this);
    start_service();
  }
  backlog_ = backlog;
  admit_callers();
  return {};
}

Result<TcpRef> Connection::accept() {
  const Core::Turn turn(core_);
  if (answered_.empty()) return Errno{EAGAIN};
  Ref connection = std::move(answered_.front());
  answered_.pop_front();
  admit_callers();
  return connection;
}

Connection::Ref Connection::offspring(Charge charge) {
  auto connection = std::make_shared<Connection>(core_, any_, std::move(charge));
  connection->settings_ = settings_;
  connection->settings_.inode = 0;
  connection->named_.ip = named_.ip;
  return connection;
}

void Connection::take_call(Packet opening, Charge charge) {
  const Ref connection = offspring(std::move(charge));
  connection->hold(std::move(opening));
  connection->listener_ = this;
  connection->place_ = callers_.insert(callers_.end(), connection);
  admit_callers();
  if (connection->opening_) connection->set_deadline(kCallTimeout);
}

// The handshake is over by the end of the turn, before anyone can accept.
void Connection::admit_callers() {
  while (!callers_.empty() && !is_full()) {
    answered_.splice(answered_.end(), callers_, callers_.begin());
    Connection& connection = *answered_.back();
    connection.listener_ = nullptr;
    connection.pick_up();
    ports().add(connection);
    announce(kInput);
  }
}

void Connection::stop_listening() {
  while (!callers_.empty()) callers_.front()->turn_away(Errno{ECONNREFUSED});
  while (!half_open_.empty()) half_open_.front()->abort();
  for (const Ref& connection : std::exchange(answered_, {})) connection->abort();
  is_listening_ = false;
  stop_service();
  ports().add(*this);  // Behind those that still listen.
  announce(kState);
}

FarEndRef Connection::offered(Core& core, Packet opening, Charge charge) {
  const IpAddress any = opening.envelope().source.ip.is_v4() ? kAny4 : kAny6;
  const auto far_end = std::make_shared<Connection>(core, any, std::move(charge));
  far_end->is_far_end_ = true;
  far_end->hold(std::move(opening));
  far_end->set_deadline(kCallTimeout);
  return far_end;
}

void Connection::answer() {
  const Core::Turn turn(core_);
  if (opening_) pick_up();
}

void Connection::refuse(Errno error) {
  const Core::Turn turn(core_);
  if (opening_) turn_away(error);
}

void Connection::hold(Packet opening) {
  local_ = opening.envelope().destination;
  remote_ = opening.envelope().source;
  opening_ = std::move(opening);
  core_.add_connection(ends(), self());
}

void Connection::pick_up() {
  clear_deadline();
  block_.accept(*std::exchange(opening_, std::nullopt));
}

// A reset could only say ECONNREFUSED, so the caller is told directly.
void Connection::turn_away(Errno error) {
  if (Connection* caller = peer()) {
    core_.tap([&](Tap& tap) { return tap.see_failure(opening_.value().bytes(), error); });
    caller->set_error(error);
    caller->finish();
  }
  finish();
}

}  // namespace cordon::net
