// /metrics, in Prometheus's text format.
#pragma once

#include "tools/cordon/serve/fleet/fleet.h"

namespace cordon::serve {

class Metrics {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4";

  void count_reply(uint16_t status) {
    ++replies_.at(std::min<size_t>(status / 100, replies_.size() - 1));
  }
  [[nodiscard]] std::string text(const Fleet& fleet) const;

  std::atomic<uint64_t> open_requests = 0;

 private:
  std::array<std::atomic<uint64_t>, 6> replies_{};  // By the first digit of the status.
};

}  // namespace cordon::serve
