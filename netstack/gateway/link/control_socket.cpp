#include "netstack/gateway/link/control_socket.h"

#include <algorithm>

namespace cordon::gateway {

Result<void> ControlSocket::listen(net::Environment& environment, std::function<void()> callback) {
  watch_ = TRY(environment.watch(socket_.fd(), std::move(callback)));
  watch_->expect_input();
  return {};
}

void ControlSocket::resume() {
  flush();
  watch_->expect_input();
}

void ControlSocket::send(const Request& request) {
  queue_.push_back(request);
  if (queue_.size() == 1) flush();
}

void ControlSocket::cancel(FlowId id) {
  const auto unsent = std::find_if(queue_.begin(), queue_.end(), [id](const Request& request) {
    const auto* open = std::get_if<Open>(&request);
    const auto* mirror = std::get_if<Mirror>(&request);
    return (open != nullptr && open->id == id) || (mirror != nullptr && mirror->id == id);
  });
  if (unsent == queue_.end()) return send(Cancel{id});
  queue_.erase(unsent);
}

void ControlSocket::flush() {
  while (!queue_.empty()) {
    if (!socket_.send_message(queue_.front()).ok()) return watch_->expect_room();
    queue_.pop_front();
  }
}

}  // namespace cordon::gateway
