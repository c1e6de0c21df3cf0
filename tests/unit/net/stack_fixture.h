// A network stack whose time passes, and whose watches fire, only when a test says so.
#pragma once

#include <poll.h>

#include <algorithm>
#include <map>
#include <random>

#include <gtest/gtest.h>

#include "netstack/endpoints/stack.h"

namespace cordon::net {

class FakeEnvironment final : public Environment {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): each run is the same.
  explicit FakeEnvironment(uint64_t memory_limit = 1 << 30)
      : memory_(memory_limit, Errno{ENOMEM}) {}

  // Rings the timers that come due.
  void advance(Duration time) {
    now_ += time;
    while (next_deadline() <= now_) {
      FakeTimer& timer = *earliest();
      timer.deadline = Duration::forever();
      const auto callback = timer.callback;
      callback();
    }
  }
  [[nodiscard]] Duration next_deadline() const {
    return timers_.empty() ? Duration::forever() : earliest()->deadline;
  }

  // Calls back until no watched descriptor is ready.
  void run_ready() {
    while (run_one_ready()) {
    }
  }

  Duration now() override { return now_; }
  void fill_random(MutableBytes bytes) override {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
  }
  Budget& memory() override { return memory_; }
  std::unique_ptr<Timer> create_timer(std::function<void()> callback) override {
    return std::make_unique<FakeTimer>(timers_, std::move(callback));
  }
  void note_unreachable(TransportAddress destination) override {
    unreachable.push_back(destination);
  }
  Result<std::unique_ptr<Watch>> watch(int fd, std::function<void()> callback) override {
    return std::make_unique<FakeWatch>(watches_, fd, std::move(callback));
  }

  std::vector<TransportAddress> unreachable;

 private:
  struct FakeTimer final : Timer {
    FakeTimer(std::vector<FakeTimer*>& all, std::function<void()> callback)
        : all(all), callback(std::move(callback)) {
      all.push_back(this);
    }
    ~FakeTimer() override { std::erase(all, this); }
    void set(Duration time) override { deadline = time; }

    std::vector<FakeTimer*>& all;
    std::function<void()> callback;
    Duration deadline = Duration::forever();
  };

  struct FakeWatch final : Watch {
    FakeWatch(std::map<int, FakeWatch*>& all, int fd, std::function<void()> callback)
        : all(all), fd(fd), callback(std::move(callback)) {
      all[fd] = this;
    }
    ~FakeWatch() override { all.erase(fd); }
    void expect_input() override { events |= POLLIN; }
    void expect_room() override { events |= POLLOUT; }

    std::map<int, FakeWatch*>& all;
    int fd;
    std::function<void()> callback;
    int events = 0;
  };

  [[nodiscard]] FakeTimer* earliest() const {
    return *std::min_element(timers_.begin(), timers_.end(), [](FakeTimer* one, FakeTimer* other) {
      return one->deadline < other->deadline;
    });
  }

  bool run_one_ready() {
    for (const auto& [fd, watch] : watches_) {
      for (const int event : {POLLIN, POLLOUT}) {
        pollfd request{.fd = fd, .events = static_cast<int16_t>(event)};
        if ((watch->events & event) == 0 || poll(&request, 1, 0) != 1) continue;
        watch->events &= ~event;
        const auto callback = watch->callback;
        callback();
        return true;
      }
    }
    return false;
  }

  Duration now_ = Duration::seconds(1);
  std::minstd_rand random_;
  Budget memory_;
  std::vector<FakeTimer*> timers_;
  std::map<int, FakeWatch*> watches_;
};

class StackTest : public testing::Test {
 protected:
  explicit StackTest(uint64_t memory_limit = 1 << 30) : environment(memory_limit) {}
  ~StackTest() override {
    close_all();
    stack.reset();
    EXPECT_EQ(environment.memory().used(), 0U);
  }

  // These are closed when the test ends, or by `close`.
  template <class T>
  std::shared_ptr<T> keep(std::shared_ptr<T> endpoint) {
    open_.push_back(endpoint);
    return endpoint;
  }
  TcpRef tcp(IpAddress any = kAny4) { return keep(stack->open_tcp(any).take()); }
  DatagramRef udp(IpAddress any = kAny4) {
    return keep(stack->open_datagram(Protocol::kUdp, any).take());
  }
  DatagramRef ping(IpAddress any = kAny4) {
    return keep(stack->open_datagram(Protocol::kPing, any).take());
  }
  TcpRef accept(const TcpRef& listener) { return keep(listener->accept().take()); }
  void close(const std::shared_ptr<Endpoint>& endpoint) {
    std::erase(open_, endpoint);
    endpoint->close();
  }
  void close_all() {
    for (const auto& endpoint : std::exchange(open_, {})) endpoint->close();
  }

  TcpRef listening(TransportAddress address, uint32_t backlog = 16) {
    TcpRef listener = tcp(address.ip.is_v4() ? kAny4 : kAny6);
    listener->bind(address).take();
    listener->listen(backlog).take();
    return listener;
  }
  TcpRef calling(TransportAddress address) {
    TcpRef caller = tcp(address.ip.is_v4() ? kAny4 : kAny6);
    caller->connect(address).take();
    return caller;
  }

  // Sends what there is room for, and says how much that was.
  static size_t write(TcpEndpoint& endpoint, std::string_view text) {
    Bytes rest = text_bytes(text);
    const auto fill = [&](MutableBytes piece) -> Result<size_t> {
      rest = rest.subspan(copy_bytes(piece, rest));
      return piece.size();
    };
    while (!rest.empty() && endpoint.room() != 0 && endpoint.send(rest.size(), fill).ok()) {
    }
    return text.size() - rest.size();
  }
  // Takes what has arrived.
  static std::string read(TcpEndpoint& endpoint, size_t limit = SIZE_MAX) {
    std::string text;
    const auto drain = [&](Bytes piece) -> Result<size_t> {
      text += as_text(piece);
      return piece.size();
    };
    endpoint.consume(endpoint.received().show(0, limit, drain).take());
    return text;
  }

  FakeEnvironment environment;
  std::unique_ptr<Stack> stack = Stack::create(environment);

 private:
  std::vector<std::shared_ptr<Endpoint>> open_;
};

}  // namespace cordon::net
