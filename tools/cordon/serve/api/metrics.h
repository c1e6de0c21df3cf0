// /metrics, in Prometheus's text format.
#pragma once

#include "tools/cordon/serve/fleet/fleet.h"

namespace cordon::serve {

class Metrics {
 public:
  static constexpr std::string_view kContentType = "text/plain; version=0.0.4";

  // 0 is for a request that got no reply.
  void count_reply(uint16_t status) { ++replies_.at(status < replies_.size() ? status : 0); }
  [[nodiscard]] std::string text(const Fleet& fleet) const;

  std::atomic<uint64_t> open_requests = 0;

 private:
  std::array<std::atomic<uint64_t>, 600> replies_{};  // By status.
};

}  // namespace cordon::serve
