// A connection with a site check on it, as the gateway would drive it.
#pragma once

#include <gtest/gtest.h>

#include "netstack/gateway/sites/site_check.h"

namespace cordon::gateway {

// The parameter is the size of the pieces in which bytes arrive, in both directions.
class SiteFlow : public testing::TestWithParam<size_t> {
 protected:
  explicit SiteFlow(uint16_t port = 5000) : port_(port) {}

  [[nodiscard]] SiteCheck new_check() const {
    return SiteCheck(port_, [](std::string_view site) {
      return site == "good.test" || site == "www.good.test" || site == "2001:db8::1";
    });
  }

  void reconnect() {
    check_ = new_check();
    held_ = delivered_ = {};
    refused_.reset();
  }

  void guest_sends(std::string_view bytes) {
    for (; !bytes.empty() && !refused_; bytes.remove_prefix(std::min(GetParam(), bytes.size()))) {
      held_ += bytes.substr(0, GetParam());
      review(false);
    }
  }
  void guest_ends() { review(true); }
  void server_sends(std::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(GetParam(), bytes.size()))) {
      check_.observe(text_bytes(bytes.substr(0, GetParam())));
      review(false);
    }
  }

  // Whether all of the bytes reach the server, with no wait for more.
  testing::AssertionResult passes(std::string_view bytes) {
    const size_t before = delivered_.size();
    guest_sends(bytes);
    if (!refused_ && delivered_.substr(before) == bytes) return testing::AssertionSuccess();
    return describe(before);
  }

  // Whether the connection is refused for `site`, with none of the bytes reaching the server.
  testing::AssertionResult is_refused(std::string_view bytes, std::string_view site) {
    const size_t before = delivered_.size();
    guest_sends(bytes);
    if (refused_ == site && delivered_.size() == before) return testing::AssertionSuccess();
    return describe(before);
  }

  uint16_t port_;
  SiteCheck check_ = new_check();
  std::string held_;
  std::string delivered_;
  std::optional<std::string> refused_;

 private:
  void review(bool ended) {
    SiteCheck::Verdict verdict = check_.review(text_bytes(held_), ended);
    ASSERT_LE(verdict.passed, held_.size());
    delivered_.append(held_, 0, verdict.passed);
    held_.erase(0, verdict.passed);
    refused_ = std::move(verdict.refused);
  }

  [[nodiscard]] testing::AssertionResult describe(size_t before) const {
    return testing::AssertionFailure()
           << delivered_.size() - before << " bytes passed, " << held_.size()
           << " are held, and the refusal is " << testing::PrintToString(refused_);
  }
};

inline const auto kPieceSizes = testing::Values(size_t{1}, size_t{7}, size_t{1} << 20);

}  // namespace cordon::gateway
