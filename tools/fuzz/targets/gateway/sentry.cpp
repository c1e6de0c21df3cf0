#include "tools/fuzz/targets/gateway/sentry.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "tools/fuzz/targets/gateway/dns.h"
#include "tools/fuzz/targets/gateway/outside.h"

namespace cordon::fuzz::gateway {
namespace {

using net::Protocol;

Protocol protocol_in(Script& script) {
  return static_cast<Protocol>(script.one_of<uint8_t, 8>({0, 1, 2, 0, 0, 0, 1, 3}));
}

}  // namespace

// What does not fit, or comes after the gateway has stopped listening, is lost.
void Sentry::send(const Request& request, int fd) {
  if (control_.send_message(request, fd).ok()) note(request);
}

void Sentry::note(const Request& request) {
  if (const auto* mirror = std::get_if<Mirror>(&request)) ++accounts_[mirror->id].requests;
  const auto* open = std::get_if<Open>(&request);
  if (open == nullptr) return;
  Account& account = accounts_[open->id];
  account.is_resolver = ++account.requests == 1 && open->protocol == Protocol::kUdp &&
                        open->destination == kResolver && config_.scope == Scope::kPolicy;
}

void Sentry::open(Script& script) {
  const uint8_t shape = script.u8();
  Open request{FlowId{shape >= 240 ? last_id_ : ++last_id_}, protocol_in(script)};
  if (shape % 4 == 1) {
    request.destination = kResolver;
  } else {
    const bool is_learned = shape % 2 == 0 && !learned_.empty();
    request.destination.ip = is_learned
                                 ? learned_[learned_.size() - 1 - script.u8() % learned_.size()]
                                 : script.address();
    request.destination.port = script.port();
  }
  send(request);
}

void Sentry::look_up(Script& script) {
  std::string query = make_query(script);
  const auto flow = std::ranges::find_if(flows_, &Flow::is_resolver);
  if (flow != flows_.end()) return ignore(flow->socket.send(Frame::kData, text_bytes(query)));
  queries_.push_back(std::move(query));
  send(Open{FlowId{++last_id_}, Protocol::kUdp, kResolver});
}

void Sentry::request(Script& script) {
  const uint8_t kind = script.u8();
  if (kind % 4 == 0) {
    return send(Cancel{FlowId{last_id_ - script.u8() % 4}}, kind >= 128 ? STDERR_FILENO : -1);
  }
  if (kind % 4 != 3) {
    const FlowId id{kind >= 240 ? last_id_ : ++last_id_};
    return send(Mirror{id, {protocol_in(script), {script.address(), script.port()}}});
  }
  const std::string raw = script.text();
  const auto meaning = wire::decode<Request>(text_bytes(raw));
  if (control_.send(Frame{kind}, text_bytes(raw)).ok() && meaning.ok()) note(*meaning);
}

// Counts back from the newest.
Sentry::Flow* Sentry::choose(Script& script) {
  const size_t age = script.u8();
  return flows_.empty() ? nullptr : &flows_[flows_.size() - 1 - age % flows_.size()];
}

void Sentry::send_frame(Script& script) {
  const Flow* flow = choose(script);
  const uint8_t shape = script.u8();
  const std::string words = make_words(script);
  if (flow == nullptr) return;
  if (shape >= 224)
    return ignore(flow->socket.send(static_cast<Frame>(shape % 8), text_bytes(words)));
  const size_t cut = std::min<size_t>(shape % 64, words.size());
  if (cut != 0) ignore(flow->socket.send(Frame::kData, text_bytes(words).first(cut)));
  for (int count = shape >= 192 ? 8 : 1; count != 0; --count) {
    ignore(flow->socket.send(Frame::kData, text_bytes(words).subspan(cut)));
  }
}

void Sentry::disturb(Script& script) {
  Flow* flow = choose(script);
  const uint8_t how = script.u8() % 6;
  if (how == 5) is_deaf_ = !is_deaf_;
  if (flow == nullptr) return;
  if (how == 0) ignore(flow->socket.send(Frame::kEnd));
  if (how == 1) flow->is_stalled = !flow->is_stalled;
  if (how == 2) {
    const KeepAliveBody body{script.u8(), script.u32(), script.u8(), script.u8()};
    ignore(flow->socket.send(Frame::kKeepAlive, bytes_of(body)));
  }
  if (how == 3) shutdown(flow->socket.fd(), script.one_of<int, 2>({SHUT_WR, SHUT_RD}));
  if (how == 4) flows_.erase(flows_.begin() + (flow - flows_.data()));
}

// One that ends in good order keeps its sockets open.
void Sentry::leave(bool is_orderly) {
  is_deaf_ = false;
  if (is_orderly && control_.send_message(Request(Finished{})).ok()) return;
  control_ = PacketSocket(UniqueFd());
  flows_.clear();
}

bool Sentry::listen() {
  bool has_heard = !is_deaf_ && hear_notice();
  std::erase_if(flows_, [](const Flow& flow) { return flow.socket.fd() < 0; });
  for (Flow& flow : flows_) has_heard |= !flow.is_stalled && hear(flow);
  return has_heard;
}

bool Sentry::hear_notice() {
  auto message = control_.receive_message<Notice>();
  CHECK(!message.failed_with(EBADMSG));
  if (!message.ok()) return false;
  const Notice& notice = message->body;
  const auto* opened = std::get_if<Opened>(&notice);
  CHECK(message->fd.valid() == (opened != nullptr || std::holds_alternative<Arrived>(notice)));
  std::visit(
      [this](const auto& body) {
        if constexpr (requires { body.id; }) {
          Account& account = accounts_[body.id];
          CHECK(++account.answers <= account.requests);
        }
      },
      notice);
  if (!message->fd.valid()) return true;
  const bool is_resolver = opened != nullptr && accounts_[opened->id].is_resolver;
  flows_.push_back({PacketSocket(std::move(message->fd)), is_resolver});
  if (!is_resolver) return true;
  for (const std::string& query : std::exchange(queries_, {})) {
    ignore(flows_.back().socket.send(Frame::kData, text_bytes(query)));
  }
  return true;
}

bool Sentry::hear(Flow& flow) {
  static std::array<std::byte, kMaxFrameBody> buffer;
  const auto packet = flow.socket.receive(buffer);
  if (packet.failed_with(EAGAIN)) return false;
  if (packet.failed_with(EPIPE)) {
    flow = {PacketSocket(UniqueFd())};
    return true;
  }
  const std::string_view body = as_text(packet->body);
  CHECK(packet->frame <= Frame::kError);
  CHECK(!config_.proxy || body.find(config_.proxy->authorization) == std::string_view::npos);
  if (!flow.is_resolver || packet->frame != Frame::kData) return true;
  const std::vector<net::IpAddress> addresses = addresses_in(body);
  learned_.insert(learned_.end(), addresses.begin(), addresses.end());
  return true;
}

}  // namespace cordon::fuzz::gateway
