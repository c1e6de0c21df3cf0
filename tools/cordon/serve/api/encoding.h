// JSON in requests and replies, plain and in the Connect protocol.
#pragma once

#include "platform/base/function_ref.h"
#include "tools/cordon/guest/actor.h"
#include "tools/cordon/oci/json/json.h"
#include "tools/cordon/serve/http/exchange.h"

namespace cordon::serve {

using oci::Field;
using oci::Json;

inline constexpr size_t kMaxJson = 2 * kMiB;

// An empty body is an empty object.
Answer<Field> read_json(Exchange& exchange, size_t limit = kMaxJson);
inline Answer<void> check(const Field& request) { return guest::or_invalid(request.verdict()); }
Answer<void> reply_json(Exchange& exchange, const Json& body, uint16_t status = 200);
// It holds few items at a time. Unless `member` is empty, the list is that member of an object.
Answer<void> reply_list(Exchange& exchange, std::string_view member, size_t count,
                        FunctionRef<Json(size_t index)> item);

// The body for a failure. The two protocols differ in their codes.
Json plain_error(const Problem& problem);
Json connect_error(const Problem& problem);
Problem no_such_route(const Exchange& exchange);

// Connect names the user in a header.
Answer<guest::Actor> find_caller(const Exchange& exchange,
                                 const std::shared_ptr<guest::Remote>& remote);

// A call of Connect's whose reply is a stream of messages.
class Stream {
 public:
  using Handler = std::function<Answer<void>(const Field& request, Stream& stream)>;

  // A failure of the handler ends the stream, and is in its last frame.
  static Answer<void> serve(Exchange& exchange, const Handler& handler);

  // When the client stops waiting.
  [[nodiscard]] Deadline deadline() const { return deadline_; }
  Answer<void> send(const Json& message) { return send_frame(0, message.line()); }
  // For bytes in base64, which need no escapes.
  Answer<void> send_text(std::string_view json) { return send_frame(0, json); }
  // Until `event` polls ready. Meanwhile it sends `keepalive` as often as the client has asked.
  Answer<void> await(pollfd event, const Json& keepalive);

 private:
  explicit Stream(Exchange& exchange);
  Answer<void> send_frame(char flags, std::string_view json);

  Exchange& exchange_;
  Deadline deadline_ = guest::kNever;
  Duration keepalive_interval_;
};

}  // namespace cordon::serve
