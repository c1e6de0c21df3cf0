#include "netstack/gateway/sites/http_reader.h"

#include <utility>

#include <boost/beast/http/basic_parser.hpp>

#include "netstack/gateway/sites/site_check.h"
#include "platform/base/ascii.h"

namespace cordon::gateway::sites {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

constexpr std::string_view kLineEnd = "\r\n";

std::string copy_of(Text text) { return {text.data(), text.size()}; }

template <bool kIsRequest>
class Reader final : public HttpReader, http::basic_parser<kIsRequest> {
 public:
  explicit Reader(bool has_no_body) {
    this->header_limit(UINT32_MAX);
    this->body_limit(UINT64_MAX);
    this->skip(has_no_body);
  }

  std::optional<size_t> read(std::string_view bytes) override {
    if (body_left_ == 0) return read_line(bytes);
    error_code error;
    const size_t size = this->put(boost::asio::buffer(bytes.data(), bytes.size()), error);
    return error ? std::nullopt : std::optional(size);
  }

  [[nodiscard]] const HttpHead* head() const override {
    return this->is_header_done() ? &head_ : nullptr;
  }
  // Beast takes the end of a chunk only along with the next one's size, which may be long in
  // coming.
  [[nodiscard]] bool is_settled() const override {
    return this->is_header_done() && line_.empty() && (lines_.empty() || lines_ == kLineEnd);
  }
  [[nodiscard]] bool is_done() const override { return Parser::is_done(); }

 private:
  using Parser = http::basic_parser<kIsRequest>;

  std::optional<size_t> read_line(std::string_view bytes) {
    bytes = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
    line_ += bytes;
    unsettled_ += bytes.size();
    if (unsettled_ > SiteCheck::kMaxHeld) return std::nullopt;
    if (line_.ends_with('\n') && !end_line()) return std::nullopt;
    if (is_settled()) unsettled_ = 0;
    return bytes.size();
  }

  bool end_line() {
    // A server that takes a bare LF in the first line takes it in the rest of the head. Otherwise,
    // as with a folded line, there is no knowing whether it sees one field or two.
    const bool is_bare = !line_.ends_with(kLineEnd);
    if (!this->got_some()) may_be_bare_ = is_bare || !kIsRequest;
    if (is_bare && (!may_be_bare_ || this->is_header_done())) return false;
    if (kIsRequest && (line_.starts_with(' ') || line_.starts_with('\t'))) return false;
    if (is_bare) line_.insert(line_.size() - 1, "\r");
    if (this->is_header_done() && lower_case(line_.substr(0, 5)) == "host:") return false;
    lines_ += std::exchange(line_, {});
    return std::exchange(ends_chunk_, false) ? lines_ == kLineEnd : parse_lines();
  }

  // Beast leaves what it cannot finish, to be offered again with more.
  bool parse_lines() {
    error_code error;
    lines_.erase(0, this->put(boost::asio::buffer(lines_), error));
    return !error || error == http::error::need_more;
  }

  void on_request_impl(http::verb /*verb*/, Text method, Text target, int version,
                       error_code& /*error*/) override {
    head_.method = copy_of(method);
    head_.target = copy_of(target);
    knows_chunks_ = version > 10;
  }
  void on_response_impl(int status, Text /*reason*/, int /*version*/,
                        error_code& /*error*/) override {
    head_.status = status;
  }
  void on_field_impl(http::field name, Text /*spelling*/, Text value, error_code& error) override {
    if (this->is_header_done()) return;  // A trailer.
    if (name == http::field::host) head_.hosts.push_back(copy_of(value));
    if (name == http::field::upgrade) head_.upgrade += ',' + lower_case(copy_of(value));
    if (kIsRequest && name == http::field::transfer_encoding &&
        !(knows_chunks_ && boost::beast::iequals(value, "chunked"))) {
      error = http::error::bad_transfer_encoding;
    }
  }
  // Only later versions of Beast have this.
  void on_trailer_field_impl(http::field /*name*/, Text /*spelling*/, Text /*value*/,
                             error_code& /*error*/) {}
  void on_header_impl(error_code& /*error*/) override {
    if (!this->chunked() && !Parser::is_done()) {
      body_left_ = this->content_length().value_or(UINT64_MAX);
    }
  }
  void on_chunk_header_impl(uint64_t size, Text /*extensions*/, error_code& /*error*/) override {
    body_left_ = size;
    ends_chunk_ = size != 0;
  }
  size_t on_body_impl(Text body, error_code& /*error*/) override {
    body_left_ -= body.size();
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/,
                         error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  HttpHead head_;
  std::string line_;        // Not yet whole.
  std::string lines_;       // Whole, and not yet taken by Beast.
  size_t unsettled_ = 0;    // Bytes read since it was last settled.
  uint64_t body_left_ = 0;  // Of the body or the chunk.
  bool may_be_bare_ = false;
  bool knows_chunks_ = false;
  bool ends_chunk_ = false;  // The next line is the empty one after a chunk.
};

}  // namespace

std::unique_ptr<HttpReader> HttpReader::for_request() {
  return std::make_unique<Reader<true>>(false);
}

std::unique_ptr<HttpReader> HttpReader::for_response(bool has_no_body) {
  return std::make_unique<Reader<false>>(has_no_body);
}

}  // namespace cordon::gateway::sites
