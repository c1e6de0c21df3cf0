#include "netstack/gateway/link/flow.h"

namespace cordon::gateway {

Errno checked_error(int32_t code) {
  // These would tell the guest to go on waiting.
  const bool is_final = code != EAGAIN && code != EINTR && code != EINPROGRESS;
  return {code > 0 && code <= EHWPOISON && is_final ? code : ENETUNREACH};
}

void Flow::open(UniqueFd socket) {
  // The sentry had no room for another descriptor.
  if (!socket.valid()) return fail(Errno{ENOBUFS});
  socket_.emplace(std::move(socket));
  auto watch = owner_.environment().watch(socket_->fd(), [weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && !self->is_frozen_) self->serve();
  });
  if (!watch.ok()) return fail(Errno{ENOBUFS});
  watch_ = watch.take();
  start();
}

void Flow::end() {
  has_ended_ = true;
  watch_.reset();
  socket_.reset();
  owner_.remove(*this);
}

}  // namespace cordon::gateway
