// Checks each ClientHello, until the server has settled on one. All that follows is encrypted.
#include <algorithm>

#include "netstack/gateway/sites/stage.h"
#include "platform/base/cursor.h"

namespace cordon::gateway::sites {
namespace {

constexpr uint8_t kChangeCipherSpecRecord = 20;
constexpr uint8_t kAlertRecord = 21;
constexpr uint8_t kHandshakeRecord = 22;
constexpr uint8_t kDataRecord = 23;
constexpr size_t kRecordHeaderSize = 5;
constexpr size_t kMaxHandshakeRecordSize = 16 << 10;

constexpr uint8_t kClientHello = 1;
constexpr uint8_t kServerHello = 2;
constexpr size_t kRandomSize = 32;
// Its type, its size, its version and its random.
constexpr size_t kServerHelloFrontSize = 4 + 2 + kRandomSize;
constexpr uint16_t kServerNameExtension = 0;
constexpr uint8_t kHostName = 0;

// A ServerHello with this random is a HelloRetryRequest (RFC 8446, 4.1.3).
constexpr std::string_view kRetryRandom =
    "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
    "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";

struct RecordHeader {
  explicit RecordHeader(Cursor& in) : type(in.u8()), version(in.u16()), size(in.u16()) {}

  uint8_t type;
  uint16_t version;
  uint16_t size;
};

Checked<void> check_server_names(Cursor extension, const SiteFilter& allows) {
  Cursor names(extension.take(extension.u16()));
  if (!extension.is_spent()) return Refused{};
  do {
    const uint8_t kind = names.u8();
    const Bytes name = names.take(names.u16());
    if (!names.ok() || kind != kHostName) return Refused{};
    TRY(check_host(as_text(name), allows));
  } while (!names.is_spent());
  return {};
}

// An encrypted hello is an extension like any other here: browsers send a false one to every
// server, and nothing tells that from a real one.
Checked<void> check_client_hello(Cursor hello, const SiteFilter& allows) {
  hello.take(2 + kRandomSize);  // The version and the random.
  hello.take(hello.u8());       // The session.
  hello.take(hello.u16());      // The cipher suites.
  hello.take(hello.u8());       // The methods of compression.
  if (hello.is_spent()) return {};
  Cursor extensions(hello.take(hello.u16()));
  if (!hello.is_spent()) return Refused{};
  while (!extensions.is_spent()) {
    const uint16_t type = extensions.u16();
    const Bytes body = extensions.take(extensions.u16());
    if (!extensions.ok()) return Refused{};
    if (type == kServerNameExtension) TRY(check_server_names(Cursor(body), allows));
  }
  return {};
}

// Reads the server's records, as far as the random of its first handshake message.
class ServerAnswer {
 public:
  enum class Kind : uint8_t { kUnknown, kHello, kRetry, kOther };

  [[nodiscard]] Kind kind() const { return kind_; }

  void read(Bytes bytes) {
    for (const char byte : as_text(bytes)) {
      if (kind_ != Kind::kUnknown) return;
      if (left_ == 0) {
        read_header(byte);
      } else {
        --left_;
        if (is_handshake_) read_message(byte);
      }
    }
  }

 private:
  void read_header(char byte) {
    header_ += byte;
    if (header_.size() < kRecordHeaderSize) return;
    Cursor in(text_bytes(header_));
    const RecordHeader header(in);
    header_.clear();
    left_ = header.size;
    is_handshake_ = header.type == kHandshakeRecord;
    // A warning may come first, that the server does not know the name.
    if (!is_handshake_ && header.type != kAlertRecord) kind_ = Kind::kOther;
  }

  void read_message(char byte) {
    message_ += byte;
    if (message_.front() != kServerHello) {
      kind_ = Kind::kOther;
    } else if (message_.size() == kServerHelloFrontSize) {
      kind_ = message_.ends_with(kRetryRandom) ? Kind::kRetry : Kind::kHello;
    }
  }

  Kind kind_ = Kind::kUnknown;
  std::string header_;
  size_t left_ = 0;  // Of the record.
  bool is_handshake_ = false;
  std::string message_;
};

class Tls final : public Stage {
 public:
  Checked<Step> review(Bytes held, bool ended, const SiteFilter& allows) override;
  void observe(Bytes from_server) override {
    if (hellos_ != 0) answer_.read(from_server);
  }
  // A server may ask for another hello only once.
  [[nodiscard]] bool is_over() const override {
    using enum ServerAnswer::Kind;
    return answer_.kind() == kHello || (answer_.kind() == kRetry && hellos_ > 1);
  }

 private:
  Checked<bool> add_to_hello(Bytes fragment, const SiteFilter& allows);

  std::string hello_;   // What has come of the next one.
  size_t seen_ = 0;     // The size of the records that brought that, which are held.
  size_t passing_ = 0;  // What is left of a record that needs no check.
  size_t hellos_ = 0;
  ServerAnswer answer_;
};

Checked<Stage::Step> Tls::review(Bytes held, bool /*ended*/, const SiteFilter& allows) {
  while (passing_ == 0) {
    Cursor in(held.subspan(seen_));
    const RecordHeader header(in);
    if (!in.ok()) return Step{};
    if (header.type != kHandshakeRecord) {
      // Early data and the like may come between hellos. Anywhere else they could only hide one.
      const bool is_known = header.type >= kChangeCipherSpecRecord && header.type <= kDataRecord;
      if (!is_known || hellos_ == 0 || seen_ != 0) return Refused{};
      passing_ = kRecordHeaderSize + header.size;
      break;
    }
    if (header.size == 0 || header.size > kMaxHandshakeRecordSize) return Refused{};
    const Bytes fragment = in.take(header.size);
    if (!in.ok()) return Step{};
    seen_ += kRecordHeaderSize + header.size;
    if (TRY(add_to_hello(fragment, allows))) return Step{std::exchange(seen_, 0)};
  }
  const size_t passed = std::min(passing_, held.size());
  passing_ -= passed;
  return Step{passed};
}

// Returns whether the hello is whole, and allowed.
Checked<bool> Tls::add_to_hello(Bytes fragment, const SiteFilter& allows) {
  hello_ += as_text(fragment);
  Cursor in(text_bytes(hello_));
  const uint8_t type = in.u8();
  const size_t size = in.u24();
  if (type != kClientHello || (in.ok() && size > SiteCheck::kMaxHeld)) return Refused{};
  const Bytes body = in.take(size);
  if (!in.ok()) return false;
  TRY(check_client_hello(Cursor(body), allows));
  if (!in.is_spent()) return Refused{};
  hello_ = {};
  ++hellos_;
  return true;
}

}  // namespace

std::unique_ptr<Stage> start_tls() { return std::make_unique<Tls>(); }

}  // namespace cordon::gateway::sites
