// /files: the contents of files, which pass through in pieces.
#include "platform/base/encodings.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/serve/api/encoding.h"
#include "tools/cordon/serve/api/routes.h"
#include "tools/cordon/serve/http/bodies.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

using guest::Actor;

constexpr size_t kMaxFiles = 10'000;
constexpr size_t kMaxBoundary = 70;

Answer<void> download(Exchange& exchange, const Actor& actor) {
  const std::string path = actor.absolute(exchange.parameter("path"));
  guest::Errand reading = TRY(actor.send(guest::errand::Read{path}, path));
  std::optional<guest::errand::Data> piece = TRY(reading.next<guest::errand::Data>());
  // A browser must not run what a guest wrote as a page of the server's.
  exchange.add_header("content-type", "application/octet-stream");
  exchange.add_header("x-content-type-options", "nosniff");
  if (!piece) return exchange.reply(200);
  TRY(exchange.begin(200));
  for (; piece && exchange.head().method != "HEAD";
       piece = TRY(reading.next<guest::errand::Data>())) {
    TRY(exchange.write(piece->bytes));
  }
  return exchange.finish();
}

Answer<Json> write_file(const Actor& actor, const std::string& name, const Source& source) {
  if (name.empty()) return Problem{Status::kInvalid, "the file has no path"};
  const std::string path = actor.absolute(name);
  TRY(actor.write(path, source));
  return Json::object()
      .set("name", path.substr(path.rfind('/') + 1))
      .set("type", "file")
      .set("path", path);
}

Answer<Json> write_parts(const Actor& actor, const std::string& path, Multipart parts) {
  Json written = Json::array();
  size_t count = 0;
  while (const auto part = TRY(parts.next_part())) {
    if (part->name != "file") continue;
    ++count;
    if (count > kMaxFiles)
      return Problem{Status::kTooLarge,
                     fmt::format("one request writes at most {} files", kMaxFiles)};
    if (count > 1 && !path.empty())
      return Problem{Status::kInvalid, "there is one path, and more than one file"};
    written.push(TRY(write_file(actor, path.empty() ? part->file_name : path,
                                [&] { return parts.read_some(); })));
  }
  if (count == 0) return Problem{Status::kInvalid, "no part is named 'file'"};
  return written;
}

Answer<void> upload(Exchange& exchange, const Actor& actor) {
  Source source = [&] { return exchange.read_some(); };
  const std::string encoding = lower_case(exchange.head().header("content-encoding"));
  if (encoding == "gzip") {
    source = gunzipped(source);
  } else if (!encoding.empty() && encoding != "identity") {
    return Problem{Status::kWrongEncoding, "the only Content-Encoding is gzip"};
  }

  const std::string path = exchange.parameter("path");
  const std::string type = exchange.head().header("content-type");
  if (!lower_case(type).starts_with("multipart/"))
    return reply_json(exchange, Json::array().push(TRY(write_file(actor, path, source))));
  const std::string boundary = header_parameter(type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > kMaxBoundary)
    return Problem{Status::kInvalid, "the Content-Type has no good boundary"};
  const Json written = TRY(write_parts(actor, path, Multipart(source, boundary)));
  // So that the connection can be used again.
  ignore(exchange.read_all(kKiB));
  return reply_json(exchange, written);
}

}  // namespace

Answer<void> serve_files(Exchange& exchange, Instance& instance) {
  const std::string& method = exchange.head().method;
  const Actor actor = TRY(Actor::find(instance.remote(), exchange.parameter("username")));
  if (method == "GET" || method == "HEAD") return download(exchange, actor);
  if (method == "POST") return upload(exchange, actor);
  return Problem{Status::kWrongMethod, "files are read with GET, and written with POST"};
}

bool is_signed_with(const Exchange& exchange, const std::string& token) {
  const std::string expiry = exchange.parameter("signature_expiration");
  const std::string text =
      fmt::format("{}:{}:{}:{}{}{}", exchange.parameter("path"),
                  exchange.head().method == "POST" ? "write" : "read",
                  exchange.parameter("username"), token, expiry.empty() ? "" : ":", expiry);
  return is_same_secret(exchange.parameter("signature"),
                        "v1_" + std::string(trim(to_base64(sha256(text)), "=")));
}

Answer<void> check_signed_terms(const Exchange& exchange) {
  // With a colon in either, one signature could be read in two ways.
  if (exchange.parameter("username").find(':') != std::string::npos)
    return Problem{Status::kUnauthenticated, "a signed URL cannot name a group"};
  const std::string expiry = exchange.parameter("signature_expiration");
  const bool is_number = expiry.find_first_not_of("0123456789") == std::string::npos;
  if (is_number && parse_number(expiry).value_or(UINT32_MAX) >= time_of_day().in_seconds())
    return {};
  return Problem{Status::kUnauthenticated, "the URL has expired"};
}

}  // namespace cordon::serve
