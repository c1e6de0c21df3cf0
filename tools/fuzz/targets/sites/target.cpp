// Both ends of a connection that was allowed by name, into the check of its site.
//
// An input is a byte that picks the port, a byte that picks the size of pieces, and then turns with
// two 0xff bytes between them: the guest's, the server's, the guest's and so on. A turn is sent as
// it stands, unless it starts with
//
//   H, a byte, a name   a ClientHello for that name, in records of that size
//   S or R              a ServerHello, or a HelloRetryRequest
//   X, a byte, text     the text, whose last letter is then repeated 256 times that byte
//
// The conversation is held twice, in whole turns and in pieces. Beyond memory safety it checks:
//
// - The verdict does not depend on how the bytes were split. Nor do the bytes that reach the
//   server, except before a refusal on a port that is not the web's.
// - The server never gets a request or a hello that names a forbidden site, as far as openings.h
//   can tell. That goes for a second hello too, if the server has asked for one.
// - A refusal is final, and so is the end of the check.
#include <algorithm>

#include "netstack/gateway/sites/site_check.h"
#include "netstack/ip/address.h"
#include "platform/base/check.h"
#include "platform/base/cursor.h"
#include "tools/fuzz/common/openings/openings.h"

namespace cordon::fuzz {
namespace {

using gateway::SiteCheck;

constexpr uint16_t kWebPort = 443;
constexpr uint16_t kOtherPort = 5000;
constexpr size_t kMostBytes = 2 * SiteCheck::kMaxHeld + 4096;
// Each piece has the check look at all that is held again.
constexpr size_t kMostPieces = 512;

bool is_allowed(std::string_view site) { return site == "good.test" || site == "2001:db8::1"; }

std::string expanded(std::string_view turn) {
  if (turn == "S" || turn == "R") return server_hello(turn == "R");
  if (turn.size() < 3) return std::string(turn);
  const size_t number = static_cast<uint8_t>(turn[1]);
  const bool is_text = number >= 'A' && number <= 'Z';  // As in HEAD and HTTP.
  if (turn[0] == 'H' && !is_text)
    return client_hello(turn.substr(2), number != 0 ? number : 1 << 14);
  if (turn[0] == 'X') return std::string(turn.substr(2)).append(256 * number, turn.back());
  return std::string(turn);
}

std::vector<std::string> turns_in(std::string_view text) {
  constexpr std::string_view kBetween = "\xff\xff";
  std::vector<std::string> turns;
  for (size_t total = 0; !text.empty() && total < kMostBytes; total += turns.back().size()) {
    const size_t end = std::min(text.find(kBetween), text.size());
    turns.push_back(expanded(text.substr(0, end)));
    text.remove_prefix(std::min(end + kBetween.size(), text.size()));
  }
  return turns;
}

// Drives the check as the gateway's flow does.
class Conversation {
 public:
  Conversation(uint16_t port, const std::vector<std::string>& turns, size_t piece_size)
      : check_(port, is_allowed) {
    for (size_t index = 0; index < turns.size() && !refused; ++index) {
      const std::string_view turn = turns[index];
      const size_t step = std::max(piece_size, turn.size() / kMostPieces);
      for (size_t offset = 0; offset < turn.size() && !refused; offset += step) {
        const std::string_view piece = turn.substr(offset, step);
        if (index % 2 == 0) {
          held_ += piece;
          review(false);
        } else {
          check_.observe(text_bytes(piece));
        }
      }
      // Not sooner, or the rest of the server's turn would pass for its answer to what was held.
      if (!refused) review(false);
    }
    if (!refused) review(true);
    if (!refused) return;
    const SiteCheck::Verdict again = check_.review(text_bytes("more"));
    CHECK(again.passed == 0 && again.refused == refused && !check_.is_over());
  }

  std::string delivered;
  std::optional<std::string> refused;

 private:
  void review(bool ended) {
    if (held_.empty()) return;
    const bool was_over = check_.is_over();
    SiteCheck::Verdict verdict = check_.review(text_bytes(held_), ended);
    CHECK(verdict.passed <= held_.size() && (!was_over || verdict.passed == held_.size()));
    CHECK(!verdict.refused || !is_allowed(*verdict.refused));
    delivered.append(held_, 0, verdict.passed);
    held_.erase(0, verdict.passed);
    refused = std::move(verdict.refused);
  }

  SiteCheck check_;
  std::string held_;
};

void check_sites(std::string_view stream) {
  for (const std::string& site : sites_named(stream)) {
    const auto address = net::IpAddress::parse(site);
    CHECK(is_allowed(address ? address->text() : site));
  }
}

void check_delivered(std::string_view stream, uint16_t port,
                     const std::vector<std::string>& turns) {
  // On other ports, only what opens as TLS or HTTP usually does is promised.
  const bool is_usual = stream.starts_with("\x16\x03\x01") || stream.starts_with("GET /");
  if (port != kWebPort && !is_usual) return;
  check_sites(stream);
  if (turns.size() < 3 || turns[1] != server_hello(true) || !stream.starts_with(turns[0])) return;
  Cursor header(text_bytes(turns[0]));
  header.u24();
  const size_t record_size = header.u16();
  if (record_size != 0 && turns[0] == client_hello("good.test", record_size))
    check_sites(stream.substr(turns[0].size()));
}

}  // namespace
}  // namespace cordon::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cordon::fuzz;
  if (size < 2) return 0;
  const uint16_t port = data[0] % 2 == 0 ? kWebPort : kOtherPort;
  const auto turns = turns_in(cordon::as_text(std::as_bytes(std::span(data, size)).subspan(2)));
  const Conversation whole(port, turns, kMostBytes);
  const Conversation split(port, turns, 1 + data[1] % 16);
  check_delivered(whole.delivered, port, turns);
  check_delivered(split.delivered, port, turns);
  CHECK(whole.refused == split.refused);
  CHECK(whole.delivered == split.delivered || (whole.refused && port != kWebPort));
  return 0;
}
