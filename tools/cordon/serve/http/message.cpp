#include "tools/cordon/serve/http/message.h"

#include <algorithm>

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/ascii.h"
#include "platform/base/host_io.h"

namespace cordon::serve {
namespace {

namespace http = boost::beast::http;

constexpr size_t kPieceSize = 60 * kKiB;

Problem hung_up() { return {Status::kAbandoned, "the connection has ended"}; }

Problem explain(const boost::system::error_code& error) {
  if (error == http::error::header_limit) {
    return {Status::kHeadTooLarge,
            fmt::format("the headers are over {} KiB", Head::kMaxSize / kKiB)};
  }
  return {Status::kInvalid, "it is not HTTP/1.1: " + error.message()};
}

std::string copy_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

template <bool kIsRequest>
class Parsed final : public Message {
 public:
  Parsed(Wire& wire, Kind kind) : wire_(wire) {
    parser_.header_limit(Head::kMaxSize);
    parser_.body_limit(UINT64_MAX);
    parser_.skip(kind == Kind::kResponseToHead);
  }

  Answer<void> read_head(Deadline deadline) {
    while (!parser_.is_header_done()) {
      TRY(advance(deadline));
      // Beast's own limit starts afresh with each piece.
      if (parsed_ > Head::kMaxSize) return explain(http::error::header_limit);
    }
    const auto& message = parser_.get();
    if constexpr (kIsRequest) {
      head_.method = copy_of(message.method_string());
      head_.target = copy_of(message.target());
    } else {
      head_.status = static_cast<uint16_t>(message.result_int());
    }
    for (const auto& field : message) {
      head_.headers.push_back({lower_case(copy_of(field.name_string())), copy_of(field.value())});
    }
    // A proxy in front might see the end of such a body elsewhere.
    const std::string coding = lower_case(head_.header("transfer-encoding"));
    if (!coding.empty() && coding != "chunked")
      return Problem{Status::kInvalid, "the only Transfer-Encoding is chunked"};
    head_.is_old = message.version() < 11;
    head_.keeps_alive = parser_.keep_alive();
    head_.upgrades = parser_.upgrade();
    head_.has_body = !parser_.is_done();
    if (const auto length = parser_.content_length()) head_.length = *length;
    return {};
  }

  Answer<std::string_view> read_some(Deadline deadline) override {
    if (is_read()) return std::string_view();
    piece_.resize(std::min<uint64_t>(head_.length.value_or(kPieceSize), kPieceSize));
    auto& room = parser_.get().body();
    room.data = piece_.data();
    room.size = piece_.size();
    while (room.size == piece_.size() && !is_read()) TRY(advance(deadline));
    return std::string_view(piece_).substr(0, piece_.size() - room.size);
  }

  [[nodiscard]] bool is_read() const override { return parser_.is_done(); }

 private:
  Answer<void> advance(Deadline deadline) {
    boost::system::error_code error = http::error::need_more;
    const std::string_view input = wire_.pending();
    const size_t used =
        input.empty() ? 0
                      : parser_.put(boost::asio::const_buffer(input.data(), input.size()), error);
    wire_.use(used);
    parsed_ += used;
    if (!error || error == http::error::need_buffer) return {};
    if (error != http::error::need_more) return explain(error);
    // Beast sets no limit on a chunk's head, or on trailers.
    if (wire_.pending().size() > Head::kMaxSize) return explain(http::error::header_limit);
    if (TRY(wire_.fill(deadline))) return {};
    if (!parser_.is_header_done()) return hung_up();
    parser_.put_eof(error);
    if (error) return hung_up();
    return {};
  }

  Wire& wire_;
  http::parser<kIsRequest, http::buffer_body> parser_;
  std::string piece_;
  uint64_t parsed_ = 0;
};

template <bool kIsRequest>
Answer<std::unique_ptr<Message>> receive_as(Wire& wire, Message::Kind kind, Deadline deadline) {
  auto message = std::make_unique<Parsed<kIsRequest>>(wire, kind);
  TRY(message->read_head(deadline));
  return message;
}

}  // namespace

Answer<bool> Wire::fill(Deadline deadline) {
  input_.erase(0, std::exchange(used_, 0));
  for (;;) {
    std::array polls{guest::readable(socket_), abandoned_};
    if (!guest::await(polls, deadline) || guest::has_passed(deadline))
      return Problem{Status::kTimedOut, "the message is too slow to arrive"};
    if (polls[1].revents != 0) return hung_up();
    const size_t old_size = input_.size();
    input_.resize(old_size +
                  std::clamp<size_t>(host::bytes_waiting(socket_).value_or(0), 1, kPieceSize));
    const Result<size_t> size =
        host::read(socket_, std::as_writable_bytes(std::span(input_).subspan(old_size)));
    input_.resize(old_size + size.value_or(0));
    if (!size.failed_with(EAGAIN)) return size.value_or(0) != 0;
  }
}

Answer<void> Wire::send(std::string_view bytes) const {
  if (!guest::write_patiently(socket_, bytes, kPatience).ok()) return hung_up();
  return {};
}

Answer<void> Wire::send_chunk(std::string_view bytes) const {
  return send(fmt::format("{:x}\r\n", bytes.size()).append(bytes).append("\r\n"));
}

std::string Head::header(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &Header::name);
  return found != headers.end() ? found->value : "";
}

std::string format_head(std::string_view first_line, const std::vector<Header>& headers) {
  std::string text = fmt::format("{}\r\n", first_line);
  for (const auto& [name, value] : headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n";
}

std::string status_line(uint16_t status) {
  return fmt::format("HTTP/1.1 {:03} {}", status,
                     copy_of(http::obsolete_reason(http::int_to_status(status))));
}

Answer<std::unique_ptr<Message>> Message::receive(Wire& wire, Kind kind, Deadline deadline) {
  return kind == Kind::kRequest ? receive_as<true>(wire, kind, deadline)
                                : receive_as<false>(wire, kind, deadline);
}

}  // namespace cordon::serve
