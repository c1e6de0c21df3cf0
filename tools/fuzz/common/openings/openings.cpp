#include "tools/fuzz/common/openings/openings.h"

#include "platform/base/ascii.h"
#include "platform/base/cursor.h"

namespace cordon::fuzz {
namespace {

using namespace std::string_literals;

constexpr char kHandshake = 22;

std::string in_records(std::string_view message, size_t record_size) {
  std::string records;
  for (size_t offset = 0; offset < message.size(); offset += record_size) {
    records += "\x16\x03\x01" + with_length(2, message.substr(offset, record_size));
  }
  return records;
}

std::string plain(std::string_view site) {
  if (site.ends_with('.')) site.remove_suffix(1);
  return lower_case(site);
}

std::vector<std::string> sites_in_hello(Cursor records) {
  std::string message;
  while (records.u8() == kHandshake) {
    records.u16();
    message += as_text(records.take(records.u16()));
  }
  Cursor whole(text_bytes(message));
  whole.u8();
  Cursor hello(whole.take(whole.u24()));
  hello.take(34);
  hello.take(hello.u8());
  hello.take(hello.u16());
  hello.take(hello.u8());
  std::vector<std::string> sites;
  for (Cursor extensions(hello.take(hello.u16())); !extensions.rest().empty();) {
    const uint16_t type = extensions.u16();
    Cursor names(extensions.take(extensions.u16()));
    for (names.u16(); type == 0 && !names.rest().empty();) {
      names.u8();
      sites.push_back(plain(as_text(names.take(names.u16()))));
    }
  }
  return sites;
}

void add_authority(std::vector<std::string>& sites, std::string_view authority) {
  // An address has more than one spelling.
  if (!authority.empty() && !authority.starts_with('['))
    sites.push_back(plain(authority.substr(0, authority.find(':'))));
}

// Takes a request's head from `text`. False unless another request surely follows it.
bool add_head(std::vector<std::string>& sites, std::string_view& text) {
  const std::string_view first = text.substr(0, text.find('\n'));
  if (first.find(" HTTP/1.") == std::string_view::npos || first.starts_with("SSH-")) return false;
  if (constexpr std::string_view kAbsolute = "GET http://"; first.starts_with(kAbsolute)) {
    const std::string_view rest = first.substr(kAbsolute.size());
    add_authority(sites, rest.substr(0, rest.find_first_of("/?# ")));
  }
  bool is_plain = first.starts_with("GET ");
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    const std::string line = lower_case(trim(text.substr(0, end), "\r"));
    text.remove_prefix(end + 1);
    if (line.empty()) return is_plain;
    if (line.starts_with("host:"))
      add_authority(sites, trim(std::string_view(line).substr(5), " \t"));
    for (const char* field : {"content-length", "transfer-encoding", "upgrade"}) {
      if (line.starts_with(field)) is_plain = false;
    }
  }
  return false;
}

std::vector<std::string> sites_in_requests(std::string_view text) {
  std::vector<std::string> sites;
  while (add_head(sites, text)) continue;
  return sites;
}

}  // namespace

std::string with_length(size_t width, std::string_view bytes) {
  std::string whole;
  while (width-- != 0) whole += static_cast<char>(bytes.size() >> 8 * width);
  return whole.append(bytes);
}

std::string client_hello(std::string_view site, size_t record_size, std::string_view extensions) {
  const std::string names = with_length(2, '\0' + with_length(2, site));
  const std::string body =
      "\x03\x03" + std::string(32, 'r') + "\0\0\x02\x13\x01\x01\0"s +
      with_length(2, std::string(extensions) + "\0\0"s + with_length(2, names));
  return in_records('\x01' + with_length(3, body), record_size);
}

// The random that asks again is SHA-256 of "HelloRetryRequest" (RFC 8446, 4.1.3).
std::string server_hello(bool asks_again) {
  const std::string random =
      asks_again ? "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
                   "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
                 : std::string(32, 's');
  return in_records('\x02' + with_length(3, "\x03\x03" + random + "\0\x13\x01\0"s), 1 << 14);
}

std::string http_request(std::string_view site) {
  return "GET / HTTP/1.1\r\nHost: " + std::string(site) + "\r\n\r\n";
}

std::vector<std::string> sites_named(std::string_view stream) {
  return stream.starts_with(kHandshake) ? sites_in_hello(Cursor(text_bytes(stream)))
                                        : sites_in_requests(stream);
}

}  // namespace cordon::fuzz
