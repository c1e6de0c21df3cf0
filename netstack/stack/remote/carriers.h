#pragma once

#include <map>

#include "netstack/endpoints/carrier.h"
#include "netstack/stack/remote/time_wait.h"

namespace cordon::net {

class Connection;
class Core;

// The carriers of a stack, and what their connections have in common.
class Carriers {
 public:
  explicit Carriers(Core& core);

  // Stack::attach.
  std::unique_ptr<Dock> attach(Interface interface, Carrier& carrier);
  // Null unless the interface `carries_frames`.
  [[nodiscard]] Carrier* find(uint32_t interface) const;
  TimeWait& time_wait() { return time_wait_; }

  // It is woken when any carrier resumes.
  void await_room(std::weak_ptr<Connection> connection) {
    held_up_.push_back(std::move(connection));
  }

  // Stack::await_delivery.
  void await_delivery(std::function<void()> callback);
  // Its callback, once that is due.
  std::function<void()> take_due_callback() {
    return on_delivery_ && is_delivered() ? std::exchange(on_delivery_, nullptr) : nullptr;
  }

 private:
  class CarrierDock;

  bool is_delivered();

  Core& core_;
  std::map<uint32_t, Carrier*> carriers_;
  TimeWait time_wait_;
  std::vector<std::weak_ptr<Connection>> held_up_;
  std::vector<std::weak_ptr<Connection>> debtors_;
  std::function<void()> on_delivery_;
};

}  // namespace cordon::net
