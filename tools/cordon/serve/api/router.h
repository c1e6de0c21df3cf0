// Decides what a request is for, and whether its sender may have that.
#pragma once

#include "tools/cordon/serve/api/metrics.h"
#include "tools/cordon/serve/api/shares.h"
#include "tools/cordon/serve/http/server.h"

namespace cordon::serve {

class Router final : public HttpServer::Service {
 public:
  Router(Fleet& fleet, std::string domain) : fleet_(fleet), domain_(std::move(domain)) {}

  void handle(Exchange& exchange) override;
  std::string refuse(const Problem& problem) override;
  void tick() override { fleet_.tick(); }

 private:
  Answer<void> route(Exchange& exchange);
  Answer<void> serve_sandbox(Exchange& exchange, Lease& lease, uint16_t port);
  Answer<Key> authenticate(const Head& head);
  Answer<std::shared_ptr<Lease>> find_signer(const Exchange& exchange);

  Fleet& fleet_;
  const std::string domain_;
  Metrics metrics_;
  Shares shares_;
  std::mutex searching_;
  std::atomic<size_t> searches_ = 0;  // With those that wait.
};

}  // namespace cordon::serve
