// Accepts connections, with Asio, and gives each a thread.
#pragma once

#include "netstack/ip/address.h"
#include "tools/cordon/serve/http/exchange.h"

namespace cordon::serve {

class HttpServer {
 public:
  // Past this, the connection that has been longest without an admitted request makes way.
  static constexpr size_t kMaxConnections = 4096;

  class Service {
   public:
    virtual ~Service() = default;
    // On the connection's own thread.
    virtual void handle(Exchange& exchange) = 0;
    // The body of the reply to what is not a request, as JSON.
    virtual std::string refuse(const Problem& problem) = 0;
    // A few times a second. It must not wait.
    virtual void tick() = 0;
  };

  static Outcome<std::unique_ptr<HttpServer>> listen(const net::TransportAddress& address);
  // Ends every connection, and waits for its thread.
  virtual ~HttpServer() = default;

  [[nodiscard]] virtual uint16_t port() const = 0;
  // Serves until SIGTERM or SIGINT. It then takes no more requests, and returns once those that it
  // has are answered, or after `grace` or a second signal.
  virtual void run(Service& service, Duration grace) = 0;
};

}  // namespace cordon::serve
