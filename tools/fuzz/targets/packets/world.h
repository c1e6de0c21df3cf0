#pragma once

#include <deque>
#include <random>

#include "netstack/endpoints/environment.h"
#include "tools/fuzz/targets/packets/script.h"

namespace cordon::fuzz::packets {

// The stack's surroundings: virtual time, seeded randomness, and a packet socket that is a queue.
// It stands behind host::read and host::write, so there is one at a time.
class World final : public net::Environment {
 public:
  static constexpr int kSocket = 1 << 20;  // No real descriptor has this number.

  World(uint64_t memory_limit, std::function<void(Bytes frame)> on_sent);
  ~World() override;

  // The stack reads it at the next `run`.
  void put(Result<Buffer> frame) { arrived_.push_back(std::move(frame)); }
  // How many more frames the socket takes.
  void set_room(size_t frames) { room_ = frames; }
  void run();
  // Rings each timer at its own time.
  void advance(Duration time);
  [[nodiscard]] Duration next_deadline() const;

  Result<size_t> read(MutableBytes into);
  Result<size_t> write(Bytes frame);

  Duration now() override { return now_; }
  void fill_random(MutableBytes bytes) override;
  Budget& memory() override { return memory_; }
  std::unique_ptr<Timer> create_timer(std::function<void()> callback) override;
  void note_unreachable(net::TransportAddress /*destination*/) override {}
  Result<std::unique_ptr<Watch>> watch(int fd, std::function<void()> callback) override;

 private:
  struct VirtualTimer;
  struct SocketWatch;

  [[nodiscard]] VirtualTimer* earliest() const;

  Budget memory_;
  std::function<void(Bytes)> on_sent_;
  Duration now_ = Duration::seconds(1);
  std::minstd_rand random_;  // Each run is the same.
  std::vector<VirtualTimer*> timers_;
  SocketWatch* watch_ = nullptr;
  std::deque<Result<Buffer>> arrived_;
  size_t room_ = SIZE_MAX;
};

}  // namespace cordon::fuzz::packets
