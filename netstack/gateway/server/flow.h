// What all kinds of flow have in common.
#pragma once

#include <unordered_map>

#include "netstack/gateway/protocol/packet_socket.h"
#include "netstack/gateway/server/host_socket.h"
#include "netstack/gateway/server/limits.h"
#include "netstack/gateway/server/loop.h"
#include "netstack/gateway/server/reporter.h"

namespace cordon::gateway::server {

class Flows;

// Serves the gateway's end of one flow's socket.
class Flow {
 public:
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  virtual ~Flow() = default;

  // The flow is destroyed, and its sockets closed, once the running handler has returned.
  void end();

 protected:
  Flow(Flows& flows, PacketSocket guest);

  // Handles what the flow's socket is ready for. Called with no events to begin with.
  virtual Result<void> serve_guest(uint32_t events) = 0;
  // The sandbox is ending in good order, and the guest has left the flow open.
  virtual void note_left_open() {}

  Result<void> await_guest(uint32_t events) { return guest_watch_.set(guest_.fd(), events); }
  void end_unless(const Result<void>& result) {
    if (!result.ok()) end();
  }

  Flows& flows_;
  PacketSocket guest_;

 private:
  friend Flows;

  Watch guest_watch_;
};

// Owns the flows, and what they share.
class Flows {
 public:
  Flows(Loop& loop, const Limits& limits, Reporter& reporter)
      : loop_(loop), limits_(limits), reporter_(reporter) {}

  [[nodiscard]] Loop& loop() const { return loop_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] Reporter& reporter() const { return reporter_; }
  // Holds any frame's body, for the length of one handler.
  MutableBytes buffer() { return buffer_; }
  [[nodiscard]] size_t size() const { return flows_.size(); }

  // Starts a flow of class T, and gives the sentry's end of its socket. T's constructor takes this
  // object and the other end, and then `arguments`.
  template <class T, class... Arguments>
  Result<UniqueFd> start(Arguments&&... arguments) {
    auto ends = TRY(create_flow_pair());
    TRY(adopt(std::make_unique<T>(*this, PacketSocket(std::move(ends.first)),
                                  std::forward<Arguments>(arguments)...)));
    return std::move(ends.second);
  }

  // Takes no more from the sentry. Each flow delivers what it has been sent, and ends.
  void hang_up_all(bool is_orderly);

 private:
  friend Flow;

  Result<void> adopt(std::unique_ptr<Flow> flow);

  Loop& loop_;
  const Limits& limits_;
  Reporter& reporter_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(kMaxFrameBody);
  std::unordered_map<Flow*, std::unique_ptr<Flow>> flows_;
};

}  // namespace cordon::gateway::server
