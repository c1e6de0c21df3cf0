#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "tools/cordon/serve/http/exchange.h"

namespace cordon::serve {

// Bounds the requests that are being served, and what they hold in memory, so that nobody's crowd
// another's out.
class Shares {
 public:
  // A key's are counted apart by kind, since anyone may send some kinds.
  enum class Kind : uint8_t { kControl, kSandbox, kPort };

  // The request counts until what this gives is destroyed. `sandbox` is empty for kControl.
  Answer<std::shared_ptr<void>> admit(Exchange& exchange, Kind kind, const std::string& key,
                                      const std::string& sandbox);

 private:
  using Account = std::tuple<Kind, std::string, std::string>;
  struct Use {
    size_t requests = 0;
    size_t bytes = 0;
  };
  class Share;

  std::mutex mutex_;
  Use total_;
  std::map<Account, Use> uses_;  // Each has a request.
};

}  // namespace cordon::serve
