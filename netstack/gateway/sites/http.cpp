// Checks every request of an HTTP/1 connection.
//
// It follows the responses too, only to know which of them answers a request to leave HTTP. Looking
// for "101" would not do, since the guest may choose what the body of an earlier one says.
#include <deque>

#include "netstack/gateway/policy/policy.h"
#include "netstack/gateway/sites/http_reader.h"
#include "netstack/gateway/sites/stage.h"
#include "platform/base/ascii.h"

namespace cordon::gateway::sites {
namespace {

constexpr int kSwitchingProtocols = 101;
constexpr size_t kMaxUnanswered = 4096;

bool is_connect(const HttpHead& request) { return lower_case(request.method) == "connect"; }

Checked<void> check_request(const HttpHead& request, const SiteFilter& allows) {
  TRY(is_connect(request) ? check_authority(request.target, allows)
                          : check_target(request.target, allows));
  for (const std::string& host : request.hosts) {
    if (!host.empty()) TRY(check_authority(host, allows));
  }
  if (request.hosts.size() > 1) return Refused{};
  return {};
}

// A server picks the port of a tunnel that names none.
bool may_lead_to_web(std::string_view authority) {
  const Outcome<uint16_t> port = parse_port(authority.substr(authority.rfind(':') + 1));
  return !port.ok() || is_web_port(*port);
}

// Whether any of the protocols would go on naming sites: HTTP/2, by any of its names, or TLS.
bool hides_sites(std::string protocols) {
  std::erase_if(protocols, [](char letter) { return letter == ' ' || letter == '\t'; });
  const auto has = [&](const char* start) { return protocols.find(start) != std::string::npos; };
  return has(",h2") || has(",http/") || has(",tls/");
}

class Http final : public Stage {
 public:
  Http(std::string_view passed, bool is_web) : is_web_(is_web) {
    // It is less than a line, and less than the limit, so nothing can be wrong with it yet.
    if (!passed.empty()) (request_ = HttpReader::for_request())->read(passed);
  }

  Checked<Step> review(Bytes held, bool ended, const SiteFilter& allows) override;
  void observe(Bytes from_server) override;
  [[nodiscard]] bool is_over() const override { return !request_ && mode_ == Mode::kUpgraded; }
  [[nodiscard]] bool awaits_server() const override {
    return !request_ && !unanswered_.empty() && unanswered_.back().may_leave_http();
  }

 private:
  // What the server's responses have made of the connection.
  enum class Mode : uint8_t {
    kHttp,
    kLost,  // They could not be followed. The requests are still checked, and to the end.
    kUpgraded,
    kUncheckable,
    kTunnel,
  };
  enum class Ask : uint8_t { kPlain, kUpgrade, kUncheckableUpgrade, kTunnel };
  struct Unanswered {
    [[nodiscard]] bool may_leave_http() const { return ask != Ask::kPlain; }

    Ask ask;
    bool is_head;
  };

  Checked<Step> read_request(std::string_view held, const SiteFilter& allows);
  void expect_response(const HttpHead& request);
  [[nodiscard]] Mode mode_after(const HttpHead& response) const;
  void stop_following(Mode mode);

  std::unique_ptr<HttpReader> request_;  // Null between messages.
  std::unique_ptr<HttpReader> response_;
  size_t seen_ = 0;  // How many of the held bytes `request_` has read.
  std::deque<Unanswered> unanswered_;
  Mode mode_ = Mode::kHttp;
  bool is_web_;  // Of the port, or of one that a tunnel was asked for.
};

Checked<Stage::Step> Http::review(Bytes held, bool /*ended*/, const SiteFilter& allows) {
  const std::string_view text = as_text(held);
  if (!request_) {
    if (awaits_server()) return Step{};
    if (mode_ == Mode::kUncheckable) return Refused{};
    if (mode_ == Mode::kTunnel)
      return Step{.next = is_web_ ? start_web_opening() : start_opening()};
    // Servers skip empty lines here.
    if (text.front() == '\r' || text.front() == '\n') return Step{1};
    request_ = HttpReader::for_request();
  }
  return read_request(text, allows);
}

// A head passes as soon as it is checked, for a client may wait for "100 Continue".
Checked<Stage::Step> Http::read_request(std::string_view held, const SiteFilter& allows) {
  const bool had_head = request_->head() != nullptr;
  do {
    if (seen_ == held.size()) return Step{};
    const std::optional<size_t> size = request_->read(held.substr(seen_));
    if (!size) return Refused{};
    seen_ += *size;
  } while (!request_->is_settled());

  if (!had_head) {
    TRY(check_request(*request_->head(), allows));
    expect_response(*request_->head());
  }
  if (request_->is_done()) request_.reset();
  return Step{std::exchange(seen_, 0)};
}

void Http::expect_response(const HttpHead& request) {
  if (unanswered_.size() == kMaxUnanswered) stop_following(Mode::kLost);
  if (mode_ != Mode::kHttp) return;
  Ask ask = Ask::kPlain;
  if (is_connect(request)) {
    ask = Ask::kTunnel;
    is_web_ = is_web_ || may_lead_to_web(request.target);
  } else if (!request.upgrade.empty()) {
    ask = hides_sites(request.upgrade) ? Ask::kUncheckableUpgrade : Ask::kUpgrade;
  }
  unanswered_.push_back({ask, request.method == "HEAD"});
}

void Http::observe(Bytes from_server) {
  for (std::string_view text = as_text(from_server); mode_ == Mode::kHttp && !text.empty();) {
    if (unanswered_.empty()) return stop_following(Mode::kLost);
    if (!response_) response_ = HttpReader::for_response(unanswered_.front().is_head);
    const std::optional<size_t> size = response_->read(text);
    if (!size) return stop_following(Mode::kLost);
    text.remove_prefix(*size);

    const HttpHead* const head = response_->head();
    if (head == nullptr) continue;
    if (const Mode mode = mode_after(*head); mode != Mode::kHttp) return stop_following(mode);
    if (!response_->is_done()) continue;
    if (head->status >= 200) unanswered_.pop_front();
    response_.reset();
  }
}

Http::Mode Http::mode_after(const HttpHead& response) const {
  const Ask ask = unanswered_.front().ask;
  if (ask == Ask::kTunnel && response.status / 100 == 2) return Mode::kTunnel;
  if (response.status != kSwitchingProtocols) return Mode::kHttp;
  return ask == Ask::kUpgrade && !hides_sites(response.upgrade) ? Mode::kUpgraded
                                                                : Mode::kUncheckable;
}

void Http::stop_following(Mode mode) {
  mode_ = mode;
  unanswered_.clear();
  response_.reset();
}

}  // namespace

std::unique_ptr<Stage> start_http(std::string_view passed, bool is_web) {
  return std::make_unique<Http>(passed, is_web);
}

}  // namespace cordon::gateway::sites
