// Connections through the host's HTTP proxy.
#pragma once

#include "netstack/gateway/names/name_service.h"
#include "netstack/gateway/server/connector.h"
#include "netstack/gateway/server/reporter.h"

namespace cordon::gateway::server {

// Finds the proxy's addresses, with one lookup for all who ask at about the same time.
class ProxyFinder {
 public:
  ProxyFinder(const Proxy& proxy, NameService& names) : proxy_(proxy), names_(names) {}

  [[nodiscard]] const Proxy& proxy() const { return proxy_; }
  // Calls `found`, perhaps at once, unless it has gone by then.
  void find(const std::shared_ptr<NameService::Found>& found);

 private:
  void learn(std::vector<net::IpAddress> addresses);

  const Proxy& proxy_;
  NameService& names_;
  std::vector<net::IpAddress> addresses_;
  Duration expiry_;
  bool is_looking_ = false;
  std::vector<std::weak_ptr<NameService::Found>> waiting_;
};

// Asks the proxy to CONNECT. It takes the proxy's answer out of the socket and no more, so the
// guest sees none of that and all that follows.
class Tunnel {
 public:
  Tunnel(Loop& loop, const Limits& limits, ProxyFinder& finder, Reporter& reporter,
         Connected connected);

  // `target` is a host and a port, fit for a header.
  void start(std::string target);

 private:
  void on_found(std::vector<net::IpAddress> addresses);
  void on_connected(Result<HostSocket> socket);
  void on_ready();
  Result<void> write_request();
  Result<bool> read_header();
  void judge_answer();
  void fail(Errno error, std::string_view what);

  ProxyFinder& finder_;
  Reporter& reporter_;
  Connected connected_;
  std::string target_;
  std::string unsent_;
  std::string header_;
  size_t answer_size_ = 0;  // With any interim headers.
  std::shared_ptr<NameService::Found> found_;
  Connector connector_;
  HostSocket socket_;
  Watch watch_;
  Timer timer_;
};

}  // namespace cordon::gateway::server
