#pragma once

#include <map>

#include "netstack/gateway/protocol/packet_socket.h"
#include "tools/fuzz/targets/gateway/promises.h"

namespace cordon::fuzz::gateway {

// A sentry that has fallen. It learns addresses from the gateway's answers.
class Sentry {
 public:
  Sentry(UniqueFd control, const Config& config) : control_(std::move(control)), config_(config) {}

  // Says whether anything had come.
  bool listen();

  void open(Script& script);
  void look_up(Script& script);
  void request(Script& script);
  void send_frame(Script& script);
  void disturb(Script& script);
  void leave(bool is_orderly);

 private:
  struct Flow {
    PacketSocket socket;
    bool is_resolver = false;  // Over UDP.
    bool is_stalled = false;
  };
  struct Account {
    int requests = 0;
    int answers = 0;
    bool is_resolver = false;
  };

  void send(const Request& request, int fd = -1);
  void note(const Request& request);
  bool hear_notice();
  bool hear(Flow& flow);
  Flow* choose(Script& script);

  PacketSocket control_;
  const Config& config_;
  bool is_deaf_ = false;
  uint64_t last_id_ = 0;
  std::map<FlowId, Account> accounts_;
  std::vector<Flow> flows_;
  std::vector<std::string> queries_;  // They wait for a flow to the resolver.
  std::vector<net::IpAddress> learned_;
};

}  // namespace cordon::fuzz::gateway
