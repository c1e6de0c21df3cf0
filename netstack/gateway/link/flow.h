#pragma once

#include <memory>
#include <optional>

#include "netstack/endpoints/uplink.h"
#include "netstack/gateway/protocol/packet_socket.h"

namespace cordon::gateway {

class Flow;

// An error from the gateway, made safe to give to the guest.
Errno checked_error(int32_t code);

// What flows need of the link.
class FlowOwner {
 public:
  virtual ~FlowOwner() = default;

  virtual net::Environment& environment() = 0;
  virtual net::Door& door() = 0;

  // Each has room for one frame's body, and is shared, so that an idle flow holds no buffer.
  // Neither lasts across a call into the stack, whose observers use them too.
  virtual MutableBytes inbox() = 0;
  virtual MutableBytes outbox() = 0;

  // So much of the flow's backlog has gone into its socket.
  virtual void note_sent(const Flow& flow, size_t amount) = 0;
  // Drops the owner's reference.
  virtual void remove(const Flow& flow) = 0;
};

// One conversation through the gateway. It is opening until it has its socket. Hold a reference
// across any call, since the flow may end in it.
class Flow : public std::enable_shared_from_this<Flow> {
 public:
  // What is charged for each.
  static constexpr uint64_t kCost = 1024;

  Flow(FlowOwner& owner, FlowId id, Charge charge)
      : owner_(owner), id_(id), charge_(std::move(charge)) {}
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  virtual ~Flow() = default;

  [[nodiscard]] FlowId id() const { return id_; }
  [[nodiscard]] bool is_opening() const { return !socket_; }

  // The gateway has sent its socket, or has tried to.
  void open(UniqueFd socket);
  // From now on it relays nothing, and passes no news on.
  void freeze() { is_frozen_ = true; }
  // Ends it at once, and tells the guest.
  virtual void fail(Errno error) = 0;
  // What the guest has sent that is not yet in the socket, in units of the flow's own.
  [[nodiscard]] virtual size_t backlog() const = 0;

 protected:
  // How many frames move each way before other flows have their turn.
  static constexpr int kFramesPerTurn = 16;

  virtual void start() = 0;
  // The socket may have input or room.
  virtual void serve() = 0;

  // Takes it from its owner, and closes its socket.
  void end();
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool is_frozen() const { return is_frozen_; }

  [[nodiscard]] FlowOwner& owner() const { return owner_; }
  [[nodiscard]] const PacketSocket& socket() const { return *socket_; }
  [[nodiscard]] net::Environment::Watch& watch() const { return *watch_; }

 private:
  FlowOwner& owner_;
  FlowId id_;
  Charge charge_;
  std::optional<PacketSocket> socket_;
  std::unique_ptr<net::Environment::Watch> watch_;
  bool has_ended_ = false;
  bool is_frozen_ = false;
};

}  // namespace cordon::gateway
