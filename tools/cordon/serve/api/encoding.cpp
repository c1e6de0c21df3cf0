#include "tools/cordon/serve/api/encoding.h"

#include <fmt/core.h>

#include "platform/base/encodings.h"
#include "tools/cordon/text/text.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxValues = 10'000;
constexpr size_t kMaxFrame =
    256 * kKiB;  // It is kept for as long as its stream or its command lasts.
constexpr size_t kFrameHead = 5;
constexpr char kLastFrame = 2;
constexpr std::string_view kStreamType = "application/connect+json";

std::string_view connect_code(Status status) {
  switch (status) {
    case Status::kInvalid: return "invalid_argument";
    case Status::kUnauthenticated: return "unauthenticated";
    case Status::kForbidden: return "permission_denied";
    case Status::kMissing: return "not_found";
    case Status::kTimedOut: return "deadline_exceeded";
    case Status::kConflict: return "already_exists";
    case Status::kTooLarge:
    case Status::kTooMany:
    case Status::kHeadTooLarge:
    case Status::kFull: return "resource_exhausted";
    case Status::kAbandoned: return "canceled";
    case Status::kWrongMethod:
    case Status::kWrongEncoding:
    case Status::kNotOffered: return "unimplemented";
    case Status::kGone:
    case Status::kUnavailable: return "unavailable";
    case Status::kInternal: break;
  }
  return "internal";
}

Answer<std::string> read_body(Exchange& exchange, size_t limit) {
  if (exchange.head().header("content-type").find("proto") != std::string::npos) {
    return Problem{Status::kWrongEncoding, "only JSON is understood, and not Protocol Buffers"};
  }
  return exchange.read_all(limit);
}

Answer<Field> parse_request(std::string_view text) {
  return guest::or_invalid(
      Field::parse(trim(text).empty() ? "{}" : text, "the request", {kMaxJson, kMaxValues}));
}

Answer<Field> read_frame(Exchange& exchange) {
  const std::string body = TRY(read_body(exchange, kMaxFrame));
  const auto size = load<uint32_t>(text_bytes(body), 1);
  if (!size || body[0] != 0 || __builtin_bswap32(*size) != body.size() - kFrameHead) {
    return Problem{Status::kInvalid, "the body is not one frame, uncompressed"};
  }
  return parse_request(std::string_view(body).substr(kFrameHead));
}

}  // namespace

Answer<Field> read_json(Exchange& exchange, size_t limit) {
  return parse_request(TRY(read_body(exchange, limit)));
}

Answer<void> reply_json(Exchange& exchange, const Json& body, uint16_t status) {
  return exchange.reply(status, "application/json", body.line());
}

Answer<void> reply_list(Exchange& exchange, std::string_view member, size_t count,
                        FunctionRef<Json(size_t index)> item) {
  constexpr size_t kPiece = 64 * kKiB;
  exchange.add_header("content-type", "application/json");
  TRY(exchange.begin(200));
  std::string text = member.empty() ? "[" : fmt::format(R"({{"{}":[)", member);
  for (size_t index = 0; index < count; ++index) {
    text.append(index == 0 ? "" : ",").append(trim(item(index).line()));
    if (text.size() >= kPiece) TRY(exchange.write(std::exchange(text, {})));
  }
  TRY(exchange.write(text + (member.empty() ? "]\n" : "]}\n")));
  return exchange.finish();
}

Json plain_error(const Problem& problem) {
  return Json::object()
      .set("code", Json::number(static_cast<uint16_t>(problem.status)))
      .set("message", problem.message);
}

Json connect_error(const Problem& problem) {
  return Json::object().set("code", connect_code(problem.status)).set("message", problem.message);
}

Problem no_such_route(const Exchange& exchange) {
  return {Status::kMissing,
          fmt::format("there is no route {} {}", exchange.head().method, exchange.path())};
}

Answer<guest::Actor> find_caller(const Exchange& exchange,
                                 const std::shared_ptr<guest::Remote>& remote) {
  constexpr std::string_view kScheme = "Basic ";
  const std::string header = exchange.head().header("authorization");
  const auto pair = header.starts_with(kScheme) ? from_base64(header.substr(kScheme.size())) : "";
  if (!pair) return Problem{Status::kInvalid, "the Authorization header is not in base64"};
  return guest::Actor::find(remote, pair->substr(0, pair->find(':')));
}

Stream::Stream(Exchange& exchange) : exchange_(exchange) {
  const Head& head = exchange.head();
  const uint32_t timeout = parse_number(head.header("connect-timeout-ms")).value_or(0);
  if (timeout != 0) deadline_ = guest::after(Duration::milliseconds(timeout));
  keepalive_interval_ = Duration::seconds(
      std::max(parse_number(head.header("keepalive-ping-interval")).value_or(50), 1U));
}

Answer<void> Stream::serve(Exchange& exchange, const Handler& handler) {
  const Answer<Field> request = read_frame(exchange);
  Stream stream(exchange);
  const Answer<void> end = request.ok() ? handler(*request, stream) : request.error();
  TRY(stream.send_frame(
      kLastFrame,
      end.ok() ? "{}" : Json::object().set("error", connect_error(end.error())).line()));
  return exchange.finish();
}

Answer<void> Stream::send_frame(char flags, std::string_view json) {
  if (exchange_.status() == 0) {
    exchange_.add_header("content-type", std::string(kStreamType));
    TRY(exchange_.begin(200));
  }
  const uint32_t size = __builtin_bswap32(static_cast<uint32_t>(json.size()));
  return exchange_.write(std::string(1, flags).append(as_text(bytes_of(size))).append(json));
}

Answer<void> Stream::await(pollfd event, const Json& keepalive) {
  for (;;) {
    std::array polls{event, exchange_.abandoned()};
    guest::await(polls, std::min(deadline_, guest::after(keepalive_interval_)));
    if (polls[1].revents != 0) return Problem{Status::kAbandoned, "the client has gone"};
    if (guest::has_passed(deadline_))
      return Problem{Status::kTimedOut, "the call has taken all of its time"};
    if (polls[0].revents != 0) return {};
    TRY(send(keepalive));
  }
}

}  // namespace cordon::serve
