#include "tools/cordon/serve/http/bodies.h"

#define ZLIB_CONST
#include <zlib.h>

#include "platform/base/arithmetic.h"
#include "platform/base/ascii.h"

namespace cordon::serve {
namespace {

class Gunzip {
 public:
  explicit Gunzip(Source source)
      : source_(std::move(source)), state_(inflateInit2(&stream_, kOnlyGzip + MAX_WBITS)) {}
  Gunzip(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  Answer<std::string_view> read_some() {
    stream_.next_out = reinterpret_cast<Bytef*>(piece_.data());
    stream_.avail_out = static_cast<uInt>(piece_.size());
    while (stream_.avail_out == piece_.size()) {
      if (stream_.avail_in == 0) {
        const std::string_view input = TRY(source_());
        if (input.empty() && state_ == Z_STREAM_END) break;
        stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
        stream_.avail_in = static_cast<uInt>(input.size());
      }
      // One member may follow another.
      if (state_ == Z_STREAM_END) state_ = inflateReset(&stream_);
      if (state_ == Z_OK) state_ = inflate(&stream_, Z_NO_FLUSH);
      if (state_ != Z_OK && state_ != Z_STREAM_END)
        return Problem{Status::kInvalid, "the body is not whole gzip"};
    }
    return std::string_view(piece_).substr(0, piece_.size() - stream_.avail_out);
  }

 private:
  static constexpr int kOnlyGzip = 16;

  Source source_;
  z_stream stream_{};
  int state_;
  std::string piece_ = std::string(60 * kKiB, '\0');
};

// Takes a word, or a quoted string, off the front.
std::string take_value(std::string_view& text) {
  if (!text.starts_with('"')) {
    const std::string_view word = text.substr(0, text.find(';'));
    text.remove_prefix(word.size());
    return std::string(trim(word));
  }
  std::string value;
  for (text.remove_prefix(1); !text.empty() && text[0] != '"'; text.remove_prefix(1)) {
    // Browsers leave a backslash as it is, so it escapes only what needs it.
    if (text.starts_with("\\\\") || text.starts_with("\\\"")) text.remove_prefix(1);
    value += text[0];
  }
  return value;
}

// HTML's forms escape only these.
std::string unescaped(std::string name) {
  for (const auto& [escape, letter] : {std::pair{"%22", '"'}, {"%0A", '\n'}, {"%0D", '\r'}}) {
    for (size_t at = name.find(escape); at != std::string::npos; at = name.find(escape, at))
      name.replace(at, 3, 1, letter);
  }
  return name;
}

}  // namespace

Source gunzipped(Source source) {
  return [gunzip = std::make_shared<Gunzip>(std::move(source))] { return gunzip->read_some(); };
}

std::optional<std::string> header_parameter(std::string_view header, std::string_view name) {
  for (size_t start = header.find(';'); start != std::string_view::npos; start = header.find(';')) {
    const size_t sign = header.find('=', start);
    if (sign == std::string_view::npos) break;
    const bool is_wanted = lower_case(trim(header.substr(start + 1, sign - start - 1))) == name;
    header.remove_prefix(sign + 1);
    std::string value = take_value(header);
    if (is_wanted) return value;
  }
  return std::nullopt;
}

Multipart::Multipart(Source source, std::string_view boundary)
    : source_(std::move(source)), delimiter_("\r\n--" + std::string(boundary)) {}

Answer<void> Multipart::fill() {
  const std::string_view piece = TRY(source_());
  if (piece.empty()) return Problem{Status::kInvalid, "the body ends before its last boundary"};
  input_.erase(0, std::exchange(used_, 0));
  input_ += piece;
  return {};
}

Answer<std::string_view> Multipart::read_some() {
  for (;;) {
    const std::string_view input = pending();
    const size_t end = input.find(delimiter_);
    if (end != std::string_view::npos || input.size() > delimiter_.size()) {
      // The last bytes may be the start of a delimiter.
      const size_t size = end != std::string_view::npos ? end : input.size() - delimiter_.size();
      used_ += size;
      return input.substr(0, size);
    }
    TRY(fill());
  }
}

Answer<std::optional<Multipart::Part>> Multipart::next_part() {
  while (!TRY(read_some()).empty()) {
  }
  size_t end = std::string_view::npos;
  for (;; TRY(fill())) {
    if (pending().substr(delimiter_.size()).starts_with("--")) return std::optional<Part>();
    end = pending().find("\r\n\r\n", delimiter_.size());
    if (end <= Head::kMaxSize) break;
    if (pending().size() > Head::kMaxSize)
      return Problem{Status::kHeadTooLarge, "a part's headers are over 16 KiB"};
  }

  Part part;
  for (const std::string_view line : split(pending().substr(0, end), '\n')) {
    if (!lower_case(line).starts_with("content-disposition:")) continue;
    part = {header_parameter(line, "name").value_or(""),
            unescaped(header_parameter(line, "filename").value_or(""))};
  }
  used_ += end + 4;
  return std::optional(std::move(part));
}

}  // namespace cordon::serve
