#include "tools/cordon/serve/http/server.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <list>
#include <mutex>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "platform/base/defer.h"

namespace cordon::serve {
namespace {

namespace asio = boost::asio;
using Error = boost::system::error_code;
using asio::ip::tcp;

constexpr std::chrono::milliseconds kTick(100);
constexpr Duration kHeadPatience = Duration::seconds(10);
// Longer than clients and proxies keep a spare connection, so that it is they who end it.
constexpr Duration kIdlePatience = Duration::seconds(330);
constexpr Duration kLinger = Duration::seconds(2);

// A peer that has vanished with its machine is noticed within two minutes.
void tune(int socket) {
  const auto set = [&](int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 6);
}

// Closing with input unread would reset the connection, and the reply could be lost.
void linger(Wire& wire) {
  shutdown(wire.socket(), SHUT_WR);
  for (const Deadline deadline = guest::after(kLinger); wire.fill(deadline).value_or(false);) {
    wire.use(wire.pending().size());
  }
}

class AsioServer final : public HttpServer {
 public:
  AsioServer() = default;
  AsioServer(const AsioServer&) = delete;
  ~AsioServer() override {
    std::unique_lock lock(mutex_);
    for (const Connections* list : {&idle_, &busy_}) hang_up(*list);
    emptied_.wait(lock, [this] { return idle_.empty() && busy_.empty(); });
  }

  Outcome<void> open(const net::TransportAddress& address) {
    const tcp::endpoint endpoint(asio::ip::make_address(address.ip.text()), address.port);
    Error error;
    if (!acceptor_.open(endpoint.protocol(), error) &&
        !acceptor_.set_option(tcp::acceptor::reuse_address(true), error) &&
        !acceptor_.non_blocking(true, error) && !acceptor_.bind(endpoint, error) &&
        !acceptor_.listen(tcp::acceptor::max_listen_connections, error)) {
      return {};
    }
    return Failure{failure("cannot listen on " + address.text(), Errno{error.value()}).message +
                   "; choose another with --listen"};
  }

  [[nodiscard]] uint16_t port() const override { return acceptor_.local_endpoint().port(); }

  void run(Service& service, Duration grace) override {
    service_ = &service;
    // Under nohup it is to go on.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_.add(SIGHUP);
    signals_.async_wait([this, grace](const Error&, int) {
      drain(grace);
      signals_.async_wait([this](const Error&, int) { loop_.stop(); });
    });
    tick();
    loop_.run();
  }

 private:
  using Connections = std::list<UniqueFd>;

  static void hang_up(const Connections& connections) {
    for (const UniqueFd& socket : connections) shutdown(socket.get(), SHUT_RDWR);
  }

  void drain(Duration grace) {
    acceptor_.close();
    const std::lock_guard lock(mutex_);
    drains_until_ = guest::after(grace);
    hang_up(idle_);
  }

  void tick() {
    service_->tick();
    if (!is_accepting_ && acceptor_.is_open()) await_connection();
    if (const std::lock_guard lock(mutex_);
        drains_until_ && (busy_.empty() || guest::has_passed(*drains_until_))) {
      return loop_.stop();
    }
    timer_.expires_after(kTick);
    timer_.async_wait([this](const Error&) { tick(); });
  }

  // When the host is short of descriptors, the next tick tries again.
  void await_connection() {
    is_accepting_ = true;
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](const Error& error) {
      is_accepting_ = false;
      if (error || !acceptor_.is_open()) return;
      UniqueFd socket(
          accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket.valid() && errno != EAGAIN && errno != ECONNABORTED) return;
      if (socket.valid()) admit(std::move(socket));
      await_connection();
    });
  }

  void admit(UniqueFd socket) {
    const std::lock_guard lock(mutex_);
    if (busy_.size() >= kMaxConnections) {
      return refuse(socket.get(), {Status::kTooMany, "the server has too many requests at once"});
    }
    if (idle_.size() + busy_.size() >= kMaxConnections) {
      shutdown(idle_.front().get(), SHUT_RDWR);
      idle_.splice(idle_.end(), idle_, idle_.begin());
    }
    const auto place = idle_.insert(idle_.end(), std::move(socket));
    Answer<std::thread> thread = guest::start_thread([this, place] { converse(place); });
    if (thread.ok()) return thread->detach();
    refuse(place->get(), thread.error());
    idle_.erase(place);
  }

  void refuse(int socket, const Problem& problem) const {
    const std::string body = service_->refuse(problem);
    const std::string head = format_head(status_line(static_cast<uint16_t>(problem.status)),
                                         {{"content-type", "application/json"},
                                          {"content-length", std::to_string(body.size())},
                                          {"connection", "close"}});
    // The connection ends either way.
    ignore(guest::write_patiently(socket, head + body, {}));
  }

  void converse(Connections::iterator place) {
    Connections* list = &idle_;
    // False once the server is draining.
    const auto move_to = [&](Connections& other) {
      const std::lock_guard lock(mutex_);
      other.splice(other.end(), *std::exchange(list, &other), place);
      return !drains_until_;
    };
    const Defer leave([&] {
      const std::lock_guard lock(mutex_);
      list->erase(place);
      emptied_.notify_all();
    });

    tune(place->get());
    Wire wire(place->get());
    for (bool goes_on = true; goes_on;) {
      if (wire.pending().empty() && !wire.fill(guest::after(kIdlePatience)).value_or(false)) return;
      auto request = Message::receive(wire, Message::Kind::kRequest, guest::after(kHeadPatience));
      if (!request.ok() && request.error().status != Status::kAbandoned)
        refuse(wire.socket(), request.error());
      if (!request.ok()) break;
      Exchange exchange(wire, request.take(), [&] { move_to(busy_); });
      service_->handle(exchange);
      goes_on = move_to(idle_) && exchange.allows_another();
    }
    linger(wire);
  }

  asio::io_context loop_{1};
  tcp::acceptor acceptor_{loop_};
  asio::signal_set signals_{loop_, SIGTERM, SIGINT};
  asio::steady_timer timer_{loop_};
  Service* service_ = nullptr;
  bool is_accepting_ = false;

  std::mutex mutex_;
  std::condition_variable emptied_;
  Connections idle_;  // Those with no request that has been admitted, the longest so first.
  Connections busy_;
  std::optional<Deadline> drains_until_;
};

}  // namespace

Outcome<std::unique_ptr<HttpServer>> HttpServer::listen(const net::TransportAddress& address) {
  auto server = std::make_unique<AsioServer>();
  TRY(server->open(address));
  return server;
}

}  // namespace cordon::serve
