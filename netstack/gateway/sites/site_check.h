// Keeps a connection that was allowed by name from asking its server for another site.
//
// It reads the server name of each TLS ClientHello, and the host of each HTTP/1 request. On the
// web's ports, the only other protocol that passes is SSH. Nothing here touches the network.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "platform/base/bytes.h"

namespace cordon::gateway {

// Whether a connection may ask for a site: a name in lower case with no final dot, or an address
// with no brackets. The text comes from the guest.
using SiteFilter = std::function<bool(std::string_view site)>;

class SiteCheck {
 public:
  // The check never needs more of the guest's bytes than this, so stop reading at that many.
  static constexpr size_t kMaxHeld = 64 << 10;

  struct Verdict {
    // How many of the held bytes may go to the server now, even if what follows them is refused.
    size_t passed = 0;
    // If set, the connection must be reset. It is the site that was asked for, or empty if the
    // bytes would not show one.
    std::optional<std::string> refused;
  };

  SiteCheck(uint16_t port, SiteFilter allows);
  SiteCheck(SiteCheck&&) noexcept;
  SiteCheck& operator=(SiteCheck&&) noexcept;
  ~SiteCheck();

  // `held` is all that the guest has sent and that has not passed yet. Ask again when it grows,
  // when the guest has `ended` its stream, and after `observe` if any is still held.
  Verdict review(Bytes held, bool ended = false);
  // The server's next bytes, which are never held back.
  void observe(Bytes from_server);

  // Whether everything passes from now on, so that the check can be dropped.
  [[nodiscard]] bool is_over() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cordon::gateway
