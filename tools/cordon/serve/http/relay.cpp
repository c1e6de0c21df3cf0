#include "tools/cordon/serve/http/relay.h"

#include <sys/socket.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"

namespace cordon::serve {
namespace {

constexpr int kMaxInterimReplies = 16;
constexpr uint64_t kSmallBody = 16384;  // The sockets on the way can hold it.

// Without those that are about one connection, or about framing.
std::vector<Header> passed_on(const Head& head, bool upgrades) {
  const auto own = split(
      "connection content-length expect keep-alive proxy-connection te trailer transfer-encoding "
      "upgrade",
      ' ');
  std::vector<Header> headers = head.headers;
  std::erase_if(headers,
                [&](const Header& header) { return std::ranges::count(own, header.name) != 0; });
  if (upgrades)
    headers.insert(headers.end(), {{"connection", "upgrade"}, {"upgrade", head.header("upgrade")}});
  return headers;
}

std::string request_head(const Head& head, std::span<const std::string_view> withheld) {
  std::vector<Header> headers = passed_on(head, head.upgrades);
  std::erase_if(headers, [&](const Header& header) {
    return std::ranges::count(withheld, header.name) != 0;
  });
  if (!head.upgrades) headers.push_back({"connection", "close"});
  if (head.length) headers.push_back({"content-length", std::to_string(*head.length)});
  if (head.has_body && !head.length) headers.push_back({"transfer-encoding", "chunked"});
  return format_head(fmt::format("{} {} HTTP/1.1", head.method, head.target), headers);
}

// Until it has sent `enough`, and says whether there is more. A server may answer without reading
// all, so only the client's failure is one.
Answer<bool> send_body(Exchange& exchange, const Wire& server, uint64_t enough) {
  for (uint64_t size = 0; size < enough;) {
    const std::string_view piece = TRY(exchange.read_some());
    const Answer<void> sent =
        exchange.head().length ? server.send(piece) : server.send_chunk(piece);
    if (!sent.ok() || piece.empty()) return false;
    size += piece.size();
  }
  return true;
}

Answer<std::unique_ptr<Message>> receive_reply(const Head& request, Wire& server) {
  const auto kind =
      request.method == "HEAD" ? Message::Kind::kResponseToHead : Message::Kind::kResponse;
  for (int count = 0; count <= kMaxInterimReplies; ++count) {
    auto reply = Message::receive(server, kind, guest::kNever);
    if (!reply.ok())
      return Problem{Status::kGone, "the port gave no reply: " + reply.error().message};
    const uint16_t status = (*reply)->head().status;
    if (status >= 200 || (status == 101 && request.upgrades)) return reply;
  }
  return Problem{Status::kGone, "the port gave no final reply"};
}

// Neither direction waits for the other.
void relay_bytes(std::array<Wire*, 2> wires) {
  for (;;) {
    std::array<pollfd, 2> polls{};
    for (size_t side = 0; side < 2; ++side) {
      const int events = (wires[side]->pending().empty() ? POLLIN : 0) |
                         (wires[1 - side]->pending().empty() ? 0 : POLLOUT);
      polls[side] = {.fd = events != 0 ? wires[side]->socket() : -1,
                     .events = static_cast<short>(events)};
    }
    const bool is_idle = wires[0]->pending().empty() && wires[1]->pending().empty();
    if (!guest::await(polls, is_idle ? guest::kNever : guest::after(kPatience))) return;
    for (size_t side = 0; side < 2; ++side) {
      Wire& from = *wires[side];
      const bool can_read = from.pending().empty() && (polls[side].revents & ~POLLOUT) != 0;
      if (can_read && !from.fill(guest::after(kPatience)).value_or(false)) return;
      if (from.pending().empty()) continue;
      const Result<size_t> sent =
          host::write(wires[1 - side]->socket(), text_bytes(from.pending()));
      if (!sent.ok() && !sent.failed_with(EAGAIN)) return;
      from.use(sent.value_or(0));
    }
  }
}

Answer<void> send_reply(Exchange& exchange, Wire& server) {
  const std::unique_ptr<Message> reply = TRY(receive_reply(exchange.head(), server));
  const Head& head = reply->head();
  for (Header& header : passed_on(head, head.status == 101))
    exchange.add_header(std::move(header.name), std::move(header.value));
  if (head.status == 101) {
    relay_bytes({TRY(exchange.switch_protocols()), &server});
    return {};
  }
  TRY(exchange.begin(head.status, head.length));
  while (!reply->is_read()) TRY(exchange.write(TRY(reply->read_some(guest::kNever))));
  return exchange.finish();
}

}  // namespace

Answer<void> relay(Exchange& exchange, Wire server, std::span<const std::string_view> withheld) {
  const Head& head = exchange.head();
  const bool has_more = server.send(request_head(head, withheld)).ok() && head.has_body &&
                        TRY(send_body(exchange, server, head.upgrades ? UINT64_MAX : kSmallBody));
  if (!has_more) return send_reply(exchange, server);

  // A server that answers as it reads would stop if nobody took its answer.
  std::thread sender = TRY(guest::start_thread([&] {
    if (!send_body(exchange, server, UINT64_MAX).ok()) shutdown(server.socket(), SHUT_RDWR);
  }));
  const Defer stop([&] {
    shutdown(server.socket(), SHUT_RDWR);
    if (!exchange.is_read()) exchange.stop_reading();
    sender.join();
  });
  return send_reply(exchange, server);
}

}  // namespace cordon::serve
