#include "tools/fuzz/targets/gateway/outside.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "netstack/gateway/policy/rule_syntax.h"
#include "platform/base/host_io.h"
#include "tools/fuzz/common/openings/openings.h"
#include "tools/fuzz/targets/gateway/dns.h"

namespace cordon::fuzz::gateway {
namespace {

using net::Protocol;

constexpr size_t kMostRemembered = 4096;
constexpr std::array kErrors{ECONNREFUSED, ENETUNREACH, EHOSTUNREACH, EACCES};

// If it does not fit, or the gateway has closed, it is lost.
void say(const Remote& remote, std::string_view words) {
  send(remote.socket.get(), words.data(), words.size(), MSG_NOSIGNAL);
}

}  // namespace

std::string make_words(Script& script) {
  switch (script.u8() % 12) {
    case 0: return client_hello(script.name());
    case 1: return http_request(script.name());
    case 2: return server_hello(script.u8() % 2 != 0);
    case 3: return "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    case 4:
      return "HTTP/1.1 " + std::to_string(100 + 2 * script.u8() + script.u8() % 2) + " x\r\n\r\n";
    case 5: return "SSH-2.0-x\r\n";
    case 6: return std::string(size_t{258} * script.u8(), 'x');
    case 7: return make_query(script);
    case 8: return with_length(2, make_query(script));
    default: return script.text();
  }
}

Result<void> Outside::take_call(int near, Remote& remote) {
  const net::TransportAddress address = remote.address.value();
  if (promises_.is_nameserver(address)) return {};
  CHECK(promises_.may_reach(remote.protocol, address) ||
        (remote.protocol == Protocol::kTcp && promises_.is_proxy(address)));
  if (troubles_.empty()) return {};
  const uint8_t trouble = troubles_.front();
  troubles_.pop_front();
  if (trouble % 2 == 0 || remote.protocol != Protocol::kTcp) return Errno{kErrors[trouble / 2 % 4]};
  Host::delay(near, remote);
  return Errno{EINPROGRESS};
}

UniqueFd Outside::open_port(Protocol protocol) {
  UniqueFd near = host_.add_remote(protocol);
  ports_.push_back(&host_.remotes.back());
  return near;
}

bool Outside::listen() {
  std::vector<pollfd> requests;
  std::vector<Remote*> polled;
  for (Remote& remote : host_.remotes) {
    if (!remote.socket.valid() || remote.is_stalled || remote.ballast != 0) continue;
    requests.push_back({.fd = remote.socket.get(), .events = POLLIN});
    polled.push_back(&remote);
  }
  if (poll(requests.data(), requests.size(), 0) <= 0) return false;
  static std::array<std::byte, 2 * kMaxFrameBody> buffer;
  for (size_t index = 0; index < polled.size(); ++index) {
    Remote& remote = *polled[index];
    if (requests[index].revents == 0) continue;
    const size_t size = host::read(remote.socket.get(), buffer).value_or(0);
    if (size != 0) {
      hear(remote, as_text(buffer).substr(0, size));
    } else if ((requests[index].revents & POLLHUP) != 0) {
      remote.socket.reset();
    } else {
      remote.is_stalled = remote.protocol == Protocol::kTcp;  // It has had the end of the stream.
    }
  }
  return true;
}

void Outside::hear(Remote& remote, std::string_view bytes) {
  const bool is_tcp = remote.protocol == Protocol::kTcp;
  if (!remote.address) return;
  if (!promises_.is_nameserver(*remote.address)) {
    if (!is_tcp || remote.heard.size() > kMostRemembered) return;
    remote.heard += bytes;
    return check_stream(remote);
  }
  if (!is_tcp) return hear_question(remote, bytes);
  for (remote.heard += bytes;;) {
    Cursor in(text_bytes(remote.heard));
    const std::string_view query = as_text(in.take(in.u16()));
    if (!in.ok()) return;
    hear_question(remote, query);
    remote.heard.erase(0, 2 + query.size());
  }
}

void Outside::hear_question(Remote& server, std::string_view query) {
  CHECK(promises_.may_ask_for(name_in(query)));
  questions_.push_back({&server, std::string(query)});
}

// Only the gateway knows the proxy's password, so a head that has it is the gateway's own.
void Outside::check_stream(const Remote& remote) const {
  const net::TransportAddress address = remote.address.value();
  const std::string_view stream = remote.heard;
  const auto& proxy = promises_.config().proxy;
  if (!proxy || stream.find(proxy->authorization) == std::string_view::npos) {
    CHECK(promises_.may_reach(Protocol::kTcp, address));
    if (!promises_.allows_address(address)) check_sites(stream, address.port);
    return;
  }
  const std::string target(stream.substr(8, stream.find(' ', 8) - 8));
  const std::string head = "CONNECT " + target + " HTTP/1.1\r\nHost: " + target +
                           "\r\nProxy-Authorization: " + proxy->authorization + "\r\n\r\n";
  CHECK(promises_.is_proxy(address) && stream.starts_with(head));
  const Rule rule = parse_rule(target).take();
  if (const auto* name = std::get_if<NameRule>(&rule)) {
    CHECK(!name->is_suffix && promises_.allows_name(name->name, name->port));
    return check_sites(stream.substr(head.size()), name->port);
  }
  const net::TransportAddress beyond{std::get<Destinations>(rule).range.address,
                                     std::get<Destinations>(rule).port};
  CHECK(promises_.may_reach(Protocol::kTcp, beyond));
  if (!promises_.allows_address(beyond)) check_sites(stream.substr(head.size()), beyond.port);
}

void Outside::check_sites(std::string_view stream, uint16_t port) const {
  if (port != 80 && port != 443 && port != 8080 && port != 8443) return;
  for (const std::string& site : sites_named(stream)) {
    CHECK(promises_.allows_name(site, port) || net::IpAddress::parse(site));
  }
}

// The oldest, or all of them alike.
void Outside::answer_questions(Script& script) {
  const bool answers_all = script.u8() % 4 != 1;
  const Script start = script;
  while (!questions_.empty()) {
    const auto [server, query] = std::move(questions_.front());
    questions_.pop_front();
    script = start;
    const std::string reply = make_reply(script, query);
    promises_.note_reply(name_in(query), reply);
    say(*server, server->protocol == Protocol::kTcp ? with_length(2, reply) : reply);
    if (!answers_all) return;
  }
}

// Counts back from the newest that is open, and is neither a name server nor a port.
Remote* Outside::choose(Script& script) {
  size_t age = script.u8() % 4;
  for (auto remote = host_.remotes.rbegin(); remote != host_.remotes.rend(); ++remote) {
    const bool is_other = std::ranges::count(ports_, &*remote) != 0 ||
                          (remote->address && promises_.is_nameserver(*remote->address));
    if (remote->socket.valid() && !is_other && age-- == 0) return &*remote;
  }
  return nullptr;
}

void Outside::speak(Script& script) {
  const Remote* remote = choose(script);
  const std::string words = make_words(script);
  if (remote != nullptr && remote->ballast == 0) say(*remote, words);
}

void Outside::disturb(Script& script) {
  Remote* remote = choose(script);
  const uint8_t how = script.u8();
  if (remote == nullptr) return;
  if (remote->ballast != 0) {
    remote->error = how % 2 == 0 ? 0 : kErrors[how / 2 % 4];
    Host::end_delay(*remote);
  } else if (how % 3 == 0) {
    remote->is_stalled = !remote->is_stalled;
  } else if (remote->protocol != Protocol::kTcp) {
    return;  // A pair would then poll as readable for ever, which UDP never does.
  } else if (how % 3 == 1) {
    shutdown(remote->socket.get(), SHUT_WR);
  } else {
    remote->socket.reset();
  }
}

void Outside::plan_trouble(Script& script) {
  const uint8_t trouble = script.u8();
  if (trouble < 224) return troubles_.push_back(trouble);
  host_.shortage = trouble % 2 == 0 ? EMFILE : EAFNOSUPPORT;
}

void Outside::call_port(Script& script) {
  const size_t index = script.u8();
  host_.client = {script.address(), script.port()};
  if (!ports_.empty()) say(*ports_[index % ports_.size()], "x");
}

void Outside::hang_up() {
  for (Remote& remote : host_.remotes) {
    if (remote.protocol == Protocol::kTcp && remote.address) remote.socket.reset();
  }
}

}  // namespace cordon::fuzz::gateway
