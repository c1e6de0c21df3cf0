#pragma once

#include <memory>
#include <mutex>

#include "gofer/protocol/messages.h"
#include "platform/base/channel.h"

namespace cordon::gofer {

// The sentry's end of the channel to a gofer. Any thread may use it; calls take turns.
class Client {
 public:
  // Waits for the gofer to start. The failure is the gofer's own account of why it could not.
  static Outcome<std::unique_ptr<Client>> connect(Channel channel);

  Client(Channel channel, std::vector<Root> roots)
      : channel_(std::move(channel)), roots_(std::move(roots)) {}

  // As they were when the gofer started.
  [[nodiscard]] const std::vector<Root>& roots() const { return roots_; }

  // Waits for the answer. EIO once the gofer has gone. A descriptor that comes with the reply goes
  // to `descriptor`, which is left alone if this process has no room for one.
  template <class R>
  Result<typename R::Reply> call(R request, UniqueFd* descriptor = nullptr) {
    std::vector<UniqueFd> descriptors;
    auto reply = call(std::move(request), descriptors);
    if (descriptor != nullptr && !descriptors.empty()) *descriptor = std::move(descriptors[0]);
    return reply;
  }
  // The same, for as many of the first descriptors as there is room for.
  template <class R>
  Result<typename R::Reply> call(R request, std::vector<UniqueFd>& descriptors) {
    using Reply = typename R::Reply;
    Channel::Message message = TRY(exchange(std::move(request)));
    auto answer = wire::decode<Answer<Reply>>(message.bytes);
    if (!answer.ok()) return Errno{EIO};
    if (const int32_t* error = std::get_if<int32_t>(&*answer)) return Errno{*error};
    descriptors = std::move(message.fds);
    return std::get<Reply>(answer.take());
  }

  // Never waits. The gofer hears of it before any later call.
  void release(Handle pin);

 private:
  Result<Channel::Message> exchange(const Request& request);
  // Sends the releases that have gathered. The caller holds `turn_`.
  void send_releases();
  void send_releases_if_idle();

  std::mutex turn_;
  Channel channel_;
  std::vector<Root> roots_;
  std::mutex releases_lock_;  // Never held across a host call.
  std::vector<Handle> releases_;
};

}  // namespace cordon::gofer
