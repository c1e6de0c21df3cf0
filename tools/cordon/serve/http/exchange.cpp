#include "tools/cordon/serve/http/exchange.h"

#include <sys/socket.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/ascii.h"
#include "platform/base/encodings.h"

namespace cordon::serve {
namespace {

std::string form_decoded(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decoded(spaced);
}

}  // namespace

Query parse_query(std::string_view text) {
  Query query;
  for (const std::string_view pair : split(text, '&')) {
    if (pair.empty()) continue;
    const size_t end = std::min(pair.find('='), pair.size());
    const auto [place, is_new] = query.try_emplace(form_decoded(pair.substr(0, end)));
    place->second +=
        (is_new ? "" : ",") + form_decoded(pair.substr(std::min(end + 1, pair.size())));
  }
  return query;
}

Exchange::Exchange(Wire& wire, std::unique_ptr<Message> request, std::function<void()> on_admission)
    : wire_(wire),
      request_(std::move(request)),
      on_admission_(std::move(on_admission)),
      is_read_(request_->is_read()),
      query_(parse_query(trim(std::string_view(head().target).substr(path().size()), "?"))),
      awaits_permission_(head().has_body && lower_case(head().header("expect")) == "100-continue") {
}

std::string_view Exchange::path() const {
  return std::string_view(head().target).substr(0, head().target.find('?'));
}

std::string Exchange::parameter(std::string_view name) const {
  const auto found = query_.find(name);
  return found != query_.end() ? found->second : "";
}

Answer<std::string_view> Exchange::read_some(Deadline deadline) {
  if (std::exchange(awaits_permission_, false)) TRY(wire_.send(format_head(status_line(100), {})));
  Answer<std::string_view> piece = request_->read_some(deadline);
  is_read_ = request_->is_read();
  return piece;
}

void Exchange::stop_reading() const { shutdown(wire_.socket(), SHUT_RD); }

Answer<std::string> Exchange::read_all(size_t limit) {
  const Problem too_large{Status::kTooLarge, fmt::format("the body is over {} KiB", limit / kKiB)};
  if (head().length > limit) return too_large;
  const Deadline deadline = guest::after(kPatience);
  std::string body;
  while (!is_read_) {
    body += TRY(read_some(deadline));
    if (body.size() > limit) return too_large;
    TRY(holder_(body_size_ = body.size()));
  }
  return body;
}

std::string Exchange::prepare_head(uint16_t status, std::optional<uint64_t> length) {
  const bool may_have_body = status != 204 && status != 304;
  status_ = status;
  has_body_ = may_have_body && head().method != "HEAD";
  is_chunked_ = has_body_ && !length && !head().is_old;
  keeps_alive_ = head().keeps_alive && !head().is_old && is_read_;
  if (length && may_have_body) add_header("content-length", std::to_string(*length));
  if (is_chunked_) add_header("transfer-encoding", "chunked");
  if (!keeps_alive_) add_header("connection", "close");
  return format_head(status_line(status), headers_);
}

Answer<void> Exchange::reply(uint16_t status, std::string_view type, std::string_view body) {
  if (!type.empty()) add_header("content-type", std::string(type));
  std::string text = prepare_head(status, body.size());
  TRY(wire_.send(has_body_ ? text.append(body) : text));
  return finish();
}

Answer<void> Exchange::begin(uint16_t status, std::optional<uint64_t> length) {
  return wire_.send(prepare_head(status, length));
}

Answer<void> Exchange::write(std::string_view bytes) {
  if (bytes.empty() || !has_body_) return {};
  Answer<void> sent = is_chunked_ ? wire_.send_chunk(bytes) : wire_.send(bytes);
  // Part of it may have gone, so nothing can follow.
  if (!sent.ok()) has_body_ = is_chunked_ = keeps_alive_ = false;
  return sent;
}

Answer<void> Exchange::finish() {
  if (is_chunked_) TRY(wire_.send_chunk(""));
  is_finished_ = true;
  return {};
}

Answer<Wire*> Exchange::switch_protocols() {
  status_ = 101;
  TRY(wire_.send(format_head(status_line(status_), headers_)));
  return &wire_;
}

}  // namespace cordon::serve
