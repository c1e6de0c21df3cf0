// Tells TLS and HTTP from the protocols that pass unchecked, on a port that is not the web's.
//
// It tries to take for HTTP whatever a lenient server would, and yet not to hold up a client that
// sends a few bytes and waits. So it holds only a line that starts like a common request. Any other
// passes as it comes, while it is watched for what would make it a request after all.
#include <algorithm>

#include "netstack/gateway/sites/stage.h"
#include "platform/base/ascii.h"
#include "platform/base/cursor.h"

namespace cordon::gateway::sites {
namespace {

constexpr std::array<std::string_view, 10> kMethods{
    "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", "PRI"};
constexpr std::string_view kVersion = "http/";
constexpr std::string_view kHostField = "host:";
// All that some server splits a request's line at.
constexpr std::string_view kBlanks = " \t\r\n\v\f\x1c\x1d\x1e\x1f\x85\xa0";
constexpr size_t kMaxWordSize = 32;
// How the two versions of the PROXY protocol start. A server reads a request behind either.
constexpr std::array<std::string_view, 2> kProxyHeaders{"PROXY ", {"\r\n\r\n\0", 5}};
constexpr size_t kMaxFrontSize = 8;

bool is_blank(char letter) { return kBlanks.find(letter) != std::string_view::npos; }

std::string_view first_word(std::string_view text) {
  text = trim(text, kBlanks);
  return text.substr(0, text.find_first_of(kBlanks));
}

// One that starts with a brace is NATS's JSON, or a key of Redis's.
bool is_url(std::string_view target) {
  const size_t slash = target.find('/');
  return slash != 0 && slash != std::string_view::npos && !target.starts_with('{') &&
         target.substr(slash - 1).starts_with("://");
}

// Nothing until enough has come to tell. A protocol that starts with a little-endian length can
// look much like a record, but some servers take any number for a record's version, and pass over
// an empty record or a warning.
std::optional<bool> starts_like_tls(Bytes bytes) {
  enum : uint8_t { kChangeCipherSpec = 20, kAlert, kHandshake, kData, kHeartbeat };
  constexpr uint8_t kClientHello = 1;
  constexpr size_t kMaxPassedOver = 8;
  const auto is_type = [](uint8_t type) { return type >= kChangeCipherSpec && type <= kHeartbeat; };

  Cursor in(bytes);
  const uint8_t type = in.u8();
  if (!is_type(type)) return false;
  const uint16_t version = in.u16();
  if (version >= 0x0301 && version <= 0x0304) return true;
  const uint16_t size = in.u16();
  if (in.rest().empty()) return std::nullopt;
  if (type == kHandshake && size != 0 && Cursor(in).u8() == kClientHello) return true;
  if (size > kMaxPassedOver) return false;
  in.take(size);
  const uint8_t next_type = in.u8();
  return in.ok() ? std::optional(is_type(next_type)) : std::nullopt;
}

// One line of the guest's, as far as it has come.
class Line {
 public:
  void add(char letter) {
    if (text_.size() < SiteCheck::kMaxHeld) text_ += letter;
    if (!after_word_ && !is_token_letter(letter)) after_word_ = letter;
    if (!after_word_ && word_.size() < kMaxWordSize) word_ += letter;

    if (is_blank(letter)) {
      matched_ = 0;
    } else if (matched_ < kVersion.size()) {
      matched_ = lower_case(letter) == kVersion[matched_] ? matched_ + 1 : std::string_view::npos;
    }
  }

  // No more than can be held.
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] bool is_cut_short() const { return text_.size() == SiteCheck::kMaxHeld; }
  [[nodiscard]] std::string_view after_word() const {
    return trim(text().substr(leading_token(text_).size()), kBlanks);
  }

  // Whether it starts with a token and a blank, or may yet.
  [[nodiscard]] bool may_be_request() const { return !after_word_ || is_blank(*after_word_); }
  [[nodiscard]] bool has_version() const { return matched_ == kVersion.size(); }
  [[nodiscard]] std::string_view target() const {
    return may_be_request() ? first_word(after_word()) : "";
  }
  [[nodiscard]] bool may_be_field() const {
    return first_word(text_).find(':') != std::string_view::npos;
  }
  [[nodiscard]] bool is_host_field() const {
    return lower_case(word_) == "host" && after_word().starts_with(':');
  }

  // In any case.
  [[nodiscard]] bool has_method() const {
    const std::string word = lower_case(word_);
    return std::ranges::any_of(kMethods, [&](auto method) { return lower_case(method) == word; });
  }
  // In capitals, as far as it has come.
  [[nodiscard]] bool may_have_method() const {
    return may_be_request() && std::ranges::any_of(kMethods, [&](std::string_view method) {
             return after_word_ ? method == word_ : method.starts_with(word_);
           });
  }

 private:
  std::string text_;
  std::string word_;  // The token that it starts with.
  std::optional<char> after_word_;
  size_t matched_ = std::string_view::npos;  // Of kVersion, since the last blank.
};

class Opening final : public Stage {
 public:
  Checked<Step> review(Bytes held, bool ended, const SiteFilter& allows) override;
  [[nodiscard]] bool is_over() const override { return state_ == State::kOver; }

 private:
  enum class State : uint8_t {
    kFirstLine,
    // A method with a bare word is a command of Redis's or memcached's, or else HTTP/0.9, which
    // some servers let have fields. The next line tells.
    kAfterMethod,
    // It may be a request, but not HTTP/1's. With no telling where a body ends, all is watched.
    kWatching,
    kOver,
  };

  Checked<void> add_to_front(char letter);
  Checked<Step> review_line(std::string_view held, bool ended, const SiteFilter& allows);
  Checked<void> end_line(const SiteFilter& allows);
  [[nodiscard]] State state_after(const Line& line) const;
  [[nodiscard]] bool is_worth_holding() const;

  State state_ = State::kFirstLine;
  std::string front_;  // The first bytes of the connection.
  Line line_;
  size_t seen_ = 0;  // How many of the held bytes are in `line_`.
};

Checked<Stage::Step> Opening::review(Bytes held, bool ended, const SiteFilter& allows) {
  if (line_.text().empty() && state_ == State::kFirstLine) {
    const std::optional<bool> is_tls = starts_like_tls(held);
    if (!is_tls && !ended) return Step{};
    if (is_tls.value_or(false)) return Step{.next = start_tls()};
  }
  const char first = as_text(held).front();
  if (!line_.text().empty() || !is_blank(first)) return review_line(as_text(held), ended, allows);

  TRY(add_to_front(first));
  const bool is_folded = first != '\r' && first != '\n';
  if (state_ == State::kAfterMethod && is_folded) state_ = State::kWatching;
  return Step{1};
}

Checked<void> Opening::add_to_front(char letter) {
  if (front_.size() == kMaxFrontSize) return {};
  front_ += letter;
  if (std::ranges::count(kProxyHeaders, front_) != 0) return Refused{};
  return {};
}

Checked<Stage::Step> Opening::review_line(std::string_view held, bool ended,
                                          const SiteFilter& allows) {
  bool is_whole = false;
  while (seen_ < held.size() && !is_whole) {
    const char letter = held[seen_++];
    is_whole = letter == '\n' || (letter == '\r' && state_ == State::kWatching);
    TRY(add_to_front(letter));
    line_.add(letter);
    if (state_ == State::kFirstLine && !line_.may_be_request()) {
      state_ = State::kOver;
      return Step{held.size()};
    }
    if (line_.has_version()) {
      // After the first line, a server may take it for a request or for a part of one.
      if (state_ != State::kFirstLine || line_.is_cut_short()) return Refused{};
      const std::string_view passed = line_.text().substr(0, line_.text().size() - seen_);
      return Step{.next = start_http(passed, /*is_web=*/false)};
    }
  }
  if (is_whole || ended) {
    TRY(end_line(allows));
  } else if (is_worth_holding()) {
    return Step{};
  }
  return Step{std::exchange(seen_, 0)};
}

bool Opening::is_worth_holding() const {
  if (line_.may_have_method()) return true;
  return state_ != State::kFirstLine &&
         kHostField.starts_with(lower_case(line_.text().substr(0, kHostField.size())));
}

Checked<void> Opening::end_line(const SiteFilter& allows) {
  const Line line = std::exchange(line_, {});
  state_ = state_after(line);
  if (state_ == State::kOver) return {};
  if (line.is_host_field()) {
    return check_authority(trim(line.after_word().substr(1), kBlanks), allows);
  }
  if (is_url(line.target())) return check_target(line.target(), allows);
  return {};
}

Opening::State Opening::state_after(const Line& line) const {
  // Git's first line has a path too, but starts with its size, in four digits.
  const std::string_view target = line.text().starts_with('0') ? "" : line.target();
  const bool may_be_request =
      target.starts_with('/') || target.starts_with('*') || is_url(target) || line.is_cut_short();
  const bool may_be_field = state_ == State::kAfterMethod && line.may_be_field();
  if (state_ == State::kWatching || may_be_request || may_be_field) return State::kWatching;
  return line.has_method() && !target.empty() ? State::kAfterMethod : State::kOver;
}

}  // namespace

std::unique_ptr<Stage> start_opening() { return std::make_unique<Opening>(); }

}  // namespace cordon::gateway::sites
