#include "netstack/gateway/server/sentry_link.h"

#include "netstack/gateway/server/host_socket.h"

namespace cordon::gateway::server {

SentryLink::SentryLink(Loop& loop, UniqueFd socket, size_t most_waiting, Handler handler)
    : socket_(std::move(socket)),
      most_waiting_(most_waiting),
      handler_(std::move(handler)),
      watch_(loop, [this](uint32_t events) { serve(events); }) {}

void SentryLink::send(const Notice& notice, UniqueFd flow) {
  if (!is_open_) return;
  waiting_.push_back({notice, std::move(flow)});
  if (waiting_.size() == 1) flush();
  settle();
}

void SentryLink::close() {
  is_open_ = false;
  waiting_.clear();
  watch_.clear();
  hang_up(socket_.fd());
}

void SentryLink::serve(uint32_t events) {
  flush();
  if ((events & ~uint32_t{EPOLLOUT}) != 0 && !is_congested()) {
    auto message = socket_.receive_message<Request>();
    if (message.ok()) {
      handler_(message->body);
    } else if (!message.failed_with(EAGAIN)) {
      handler_(Errno{message.failed_with(EBADMSG) ? EBADMSG : EPIPE});
    }
  }
  settle();
}

void SentryLink::flush() {
  while (!waiting_.empty()) {
    Parcel& parcel = waiting_.front();
    const Result<void> sent = socket_.send_message(parcel.notice, parcel.flow.get());
    if (sent.failed_with(EAGAIN)) return;
    // The host limits how many descriptors a user has on their way. An Open still needs its answer.
    if (const auto* opened = std::get_if<Opened>(&parcel.notice); opened != nullptr && !sent.ok()) {
      parcel = {Failed{opened->id, ENOBUFS}};
    } else {
      waiting_.pop_front();
    }
  }
}

void SentryLink::settle() {
  if (!is_open_) return;
  const uint32_t events =
      (is_congested() ? 0 : uint32_t{EPOLLIN}) | (waiting_.empty() ? 0 : uint32_t{EPOLLOUT});
  // Changing a watch allocates nothing.
  CHECK(watch_.set(socket_.fd(), events).ok());
}

}  // namespace cordon::gateway::server
