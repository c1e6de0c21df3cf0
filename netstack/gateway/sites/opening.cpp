// Tells TLS and HTTP from the protocols that pass unchecked.
//
// It must take for HTTP whatever a lenient server would, and yet not hold up a client that sends a
// few bytes and waits. So it holds only a line that starts like a common request. Any other passes
// as it comes, while it is watched for the version that would make it a request after all.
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

bool is_blank(char letter) { return kBlanks.find(letter) != std::string_view::npos; }

// Nothing until enough has come to tell. A protocol that starts with a little-endian length can
// look much like a record, but some servers take any number for the first record's version.
std::optional<bool> starts_like_tls(Bytes bytes) {
  enum : uint8_t { kChangeCipherSpec = 20, kAlert, kHandshake, kData, kHeartbeat };
  Cursor in(bytes);
  const uint8_t type = in.u8();
  if (type < kChangeCipherSpec || type > kHeartbeat) return false;
  const uint16_t version = in.u16();
  if (version >= 0x0301 && version <= 0x0304) return true;
  if (version >= 0x1000) return false;
  const uint16_t size = in.u16();
  // It is 1 in a ClientHello, in a warning and in a ChangeCipherSpec.
  const uint8_t first = in.u8();
  if (!in.ok()) return std::nullopt;
  if (size == 0) return version >> 8 == 3 && type == kHandshake;
  return first == 1 && (type == kHandshake || size <= 2);
}

// One line of the guest's, as far as it has come.
class Line {
 public:
  void add(char letter) {
    if (text_.size() < SiteCheck::kMaxHeld) text_ += letter;
    if (!after_word_ && !is_token_letter(letter)) after_word_ = letter;
    if (!after_word_ && word_.size() < kMaxWordSize) word_ += letter;

    const char lower = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
    if (is_blank(letter)) {
      matched_ = 0;
    } else if (matched_ < kVersion.size()) {
      matched_ = lower == kVersion[matched_] ? matched_ + 1 : std::string_view::npos;
    }
  }

  // No more than can be held.
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] bool is_cut_short() const { return text_.size() == SiteCheck::kMaxHeld; }
  [[nodiscard]] std::string_view after_word() const { return text().substr(word_.size()); }

  // Whether it starts with a token and a blank, or may yet.
  [[nodiscard]] bool may_be_request() const { return !after_word_ || is_blank(*after_word_); }
  [[nodiscard]] bool is_request() const { return may_be_request() && matched_ == kVersion.size(); }
  [[nodiscard]] bool is_field() const { return !word_.empty() && after_word_ == ':'; }
  [[nodiscard]] bool is_host_field() const { return is_field() && lower_case(word_) == "host"; }

  // In any case.
  [[nodiscard]] bool has_method() const {
    const std::string word = lower_case(word_);
    return may_be_request() &&
           std::ranges::any_of(kMethods, [&](auto method) { return lower_case(method) == word; });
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
    // A method with no version is a command of Redis's or memcached's, or else HTTP/0.9, which some
    // servers let have fields. The next line tells.
    kAfterMethod,
    kAfterField,  // It was the latter, or RTSP. With no telling where a body ends, all is watched.
    kOver,
  };

  Checked<Step> review_line(std::string_view held, bool ended, const SiteFilter& allows);
  Checked<void> end_line(const SiteFilter& allows);
  [[nodiscard]] bool is_worth_holding() const;

  State state_ = State::kFirstLine;
  Line line_;
  size_t seen_ = 0;  // How many of the held bytes are in `line_`.
};

Checked<Stage::Step> Opening::review(Bytes held, bool ended, const SiteFilter& allows) {
  if (line_.text().empty() && state_ == State::kFirstLine) {
    const std::optional<bool> is_tls = starts_like_tls(held);
    if (!is_tls && !ended) return Step{};
    if (is_tls.value_or(false)) return Step{.next = start_tls()};
  }
  if (line_.text().empty() && is_blank(as_text(held).front())) return Step{1};
  return review_line(as_text(held), ended, allows);
}

Checked<Stage::Step> Opening::review_line(std::string_view held, bool ended,
                                          const SiteFilter& allows) {
  bool is_whole = false;
  while (seen_ < held.size() && !is_whole) {
    is_whole = held[seen_] == '\n';
    line_.add(held[seen_++]);
    if (line_.is_request()) {
      if (line_.is_cut_short()) return Refused{};
      return Step{.next = start_http(line_.text().substr(0, line_.text().size() - seen_))};
    }
    const bool is_field = state_ == State::kAfterMethod && line_.is_field();
    if (is_field) state_ = State::kAfterField;
    if (state_ != State::kAfterField && !line_.may_be_request()) {
      state_ = State::kOver;
      return Step{held.size()};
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
  if (line.is_host_field())
    return check_authority(trim(line.after_word().substr(1), kBlanks), allows);
  if (line.has_method()) {
    if (state_ == State::kFirstLine) state_ = State::kAfterMethod;
    std::string_view target = trim(line.after_word(), kBlanks);
    target = target.substr(0, target.find_first_of(kBlanks));
    const size_t slash = target.find('/');
    const bool is_url = slash != 0 && slash != std::string_view::npos &&
                        target.substr(slash - 1).starts_with("://");
    if (is_url) return check_target(target, allows);
  } else if (state_ != State::kAfterField) {
    state_ = State::kOver;
  }
  return {};
}

}  // namespace

std::unique_ptr<Stage> start_opening() { return std::make_unique<Opening>(); }

}  // namespace cordon::gateway::sites
