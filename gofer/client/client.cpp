#include "gofer/client/client.h"

#include <poll.h>

#include "platform/base/host_io.h"

namespace cordon::gofer {

Outcome<std::unique_ptr<Client>> Client::connect(Channel channel) {
  const auto message = channel.receive();
  if (!message.ok()) return Failure{"the gofer ended before it was ready to serve files"};
  Greeting greeting = TRY(wire::decode<Greeting>(message->bytes).context("the gofer's greeting"));
  if (auto* reason = std::get_if<std::string>(&greeting)) return Failure{std::move(*reason)};
  return std::make_unique<Client>(std::move(channel),
                                  std::get<std::vector<Root>>(std::move(greeting)));
}

Result<Channel::Message> Client::exchange(const Request& request) {
  const std::vector<std::byte> bytes = wire::encode(request);
  std::unique_lock turn(turn_);
  send_releases();
  if (!channel_.send(bytes).ok()) return Errno{EIO};
  auto message = channel_.receive();
  turn.unlock();

  send_releases_if_idle();
  if (!message.ok()) return Errno{EIO};
  return message;
}

void Client::release(Handle pin) {
  {
    const std::lock_guard guard(releases_lock_);
    releases_.push_back(pin);
  }
  send_releases_if_idle();
}

void Client::send_releases() {
  Release release;
  {
    const std::lock_guard guard(releases_lock_);
    release.pins.swap(releases_);
  }
  if (release.pins.empty()) return;
  // A gofer that has gone holds no pins.
  ignore(channel_.send(wire::encode(Request(std::move(release)))));
}

// A pin keeps a removed file's space in use, so its release should not have to wait for the next
// call. Whoever has the turn comes here after it.
void Client::send_releases_if_idle() {
  {
    const std::lock_guard guard(releases_lock_);
    if (releases_.empty()) return;
  }
  const std::unique_lock turn(turn_, std::try_to_lock);
  if (turn && host::poll_now(channel_.fd(), POLLOUT).value_or(0) == POLLOUT) send_releases();
}

}  // namespace cordon::gofer
