// The start of a connection to a port where sites share servers. Servers differ in what they will
// overlook before a hello or a request, so whatever is not known here is refused.
#include <algorithm>

#include "netstack/gateway/sites/stage.h"

namespace cordon::gateway::sites {
namespace {

constexpr char kHandshakeRecord = 22;
constexpr std::string_view kSsh = "SSH-";
constexpr size_t kMaxBannerSize = 255;  // RFC 4253, 4.2.
constexpr size_t kMaxMethodSize = 32;

// To a web server it is a request's first line, so it must hold no URL and no second line.
bool is_plain_banner(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  return std::ranges::all_of(line, is_printable) && line.find("://") == std::string_view::npos;
}

class WebOpening final : public Stage {
 public:
  Checked<Step> review(Bytes held, bool ended, const SiteFilter& allows) override;
  // Only its first bytes count, since a web server's later ones may be of the guest's choosing.
  void observe(Bytes from_server) override {
    greeting_ += as_text(from_server).substr(0, kSsh.size() - greeting_.size());
  }
  [[nodiscard]] bool is_over() const override { return has_sent_banner_ && greeting_ == kSsh; }
  [[nodiscard]] bool awaits_server() const override { return has_sent_banner_; }

 private:
  Checked<Step> review_banner(std::string_view held);

  bool has_sent_banner_ = false;
  std::string greeting_;
};

Checked<Stage::Step> WebOpening::review(Bytes held, bool /*ended*/, const SiteFilter& /*allows*/) {
  if (has_sent_banner_) {
    if (!kSsh.starts_with(greeting_)) return Refused{};
    return Step{};
  }
  const std::string_view text = as_text(held);
  if (text.front() == kHandshakeRecord) return Step{.next = start_tls()};
  if (text.starts_with(kSsh)) return review_banner(text);

  // HTTP's reader would wait for the end of the line, which another protocol may never send.
  const size_t size = leading_token(text).size();
  if (size == 0 || size > kMaxMethodSize) return Refused{};
  if (size == text.size()) return Step{};
  if (text[size] != ' ') return Refused{};
  return Step{.next = start_http("", /*is_web=*/true)};
}

Checked<Stage::Step> WebOpening::review_banner(std::string_view held) {
  const size_t end = std::min(held.find('\n'), held.size());
  if (end >= kMaxBannerSize || !is_plain_banner(held.substr(0, end))) return Refused{};
  if (end == held.size()) return Step{};
  has_sent_banner_ = true;
  return Step{end + 1};
}

}  // namespace

std::unique_ptr<Stage> start_web_opening() { return std::make_unique<WebOpening>(); }

}  // namespace cordon::gateway::sites
