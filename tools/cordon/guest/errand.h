// The launcher's end of an errand: see sentry/control/errand_protocol.h.
#pragma once

#include "platform/base/channel.h"
#include "tools/cordon/guest/remote.h"

namespace cordon::guest {

namespace errand = control::errand;

class Errand {
 public:
  // A failure names `subject`. `stream` is for a Call.
  static Answer<Errand> start(Remote& remote, const errand::Identity& identity,
                              const errand::Action& action, std::string subject, int stream = -1);

  // Nothing at a Done. Any other kind of reply is a failure. Its text is the guest's.
  template <class Reply>
  Answer<std::optional<Reply>> next() {
    errand::Reply reply = TRY(receive());
    if (auto* wanted = std::get_if<Reply>(&reply)) return std::optional(std::move(*wanted));
    if (std::holds_alternative<errand::Done>(reply)) return std::optional<Reply>();
    return nonsense();
  }

  template <class Reply>
  Answer<Reply> expect() {
    std::optional<Reply> reply = TRY(next<Reply>());
    if (!reply) return nonsense();
    return std::move(*reply);
  }

  Answer<void> await_done();
  // For a Write.
  Answer<void> send(std::string_view bytes);
  [[nodiscard]] pollfd has_reply() const { return readable(channel_.fd()); }

 private:
  Errand(Channel channel, std::string subject)
      : channel_(std::move(channel)), subject_(std::move(subject)) {}

  static Problem nonsense() { return {Status::kGone, "the sandbox's answer makes no sense"}; }
  Answer<errand::Reply> receive();

  Channel channel_;
  std::string subject_;
};

}  // namespace cordon::guest
