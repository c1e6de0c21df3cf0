#include "tools/fuzz/targets/packets/world.h"

#include <sanitizer/asan_interface.h>
#include <unistd.h>

#include <algorithm>

#include "platform/base/host_io.h"

namespace cordon::fuzz::packets {
namespace {

World* current = nullptr;

// More callbacks than this at one instant, and the sentry's loop would spin.
constexpr int kMostCallbacks = 10'000;

}  // namespace

struct World::VirtualTimer final : Timer {
  VirtualTimer(World& world, std::function<void()> callback)
      : world(world), callback(std::move(callback)) {
    world.timers_.push_back(this);
  }
  ~VirtualTimer() override { std::erase(world.timers_, this); }
  void set(Duration time) override { deadline = time; }

  World& world;
  std::function<void()> callback;
  Duration deadline = Duration::forever();
};

struct World::SocketWatch final : Watch {
  SocketWatch(World& world, std::function<void()> callback)
      : world(world), callback(std::move(callback)) {
    world.watch_ = this;
  }
  ~SocketWatch() override { world.watch_ = nullptr; }
  void expect_input() override { wants_input = true; }
  void expect_room() override { wants_room = true; }

  World& world;
  std::function<void()> callback;
  bool wants_input = false;
  bool wants_room = false;
};

// NOLINTNEXTLINE(bugprone-random-generator-seed): each run is the same.
World::World(uint64_t memory_limit, std::function<void(Bytes)> on_sent)
    : memory_(memory_limit, Errno{ENOMEM}), on_sent_(std::move(on_sent)) {
  current = this;
}

World::~World() { current = nullptr; }

void World::run() {
  for (int count = 0; watch_ != nullptr; ++count) {
    CHECK(count < kMostCallbacks);
    const bool is_due = (!arrived_.empty() && std::exchange(watch_->wants_input, false)) ||
                        (room_ != 0 && std::exchange(watch_->wants_room, false));
    if (!is_due) return;
    const auto callback = watch_->callback;
    callback();
  }
}

World::VirtualTimer* World::earliest() const {
  const auto found = std::ranges::min_element(timers_, {}, &VirtualTimer::deadline);
  return found != timers_.end() ? *found : nullptr;
}

Duration World::next_deadline() const {
  return timers_.empty() ? Duration::forever() : earliest()->deadline;
}

void World::advance(Duration time) {
  const Duration end = now_ + time;
  for (int count = 0; next_deadline() <= end; run()) {
    VirtualTimer& timer = *earliest();
    count = timer.deadline > now_ ? 0 : count + 1;
    CHECK(count < kMostCallbacks);
    now_ = std::max(now_, std::exchange(timer.deadline, Duration::forever()));
    const auto callback = timer.callback;
    callback();
  }
  now_ = end;
}

// The link's buffer is larger than the frame, so ASan is told where that ends.
Result<size_t> World::read(MutableBytes into) {
  if (arrived_.empty()) return Errno{EAGAIN};
  Result<Buffer> next = std::move(arrived_.front());
  arrived_.pop_front();
  const Buffer frame = TRY(next);
  const size_t size = std::min(frame.size(), into.size());
  ASAN_POISON_MEMORY_REGION(into.data(), into.size());
  ASAN_UNPOISON_MEMORY_REGION(into.data(), size);
  return copy_bytes(into, frame);
}

Result<size_t> World::write(Bytes frame) {
  if (room_ == 0) return Errno{EAGAIN};
  --room_;
  on_sent_(frame);
  return frame.size();
}

void World::fill_random(MutableBytes bytes) {
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_() >> 8);
}

std::unique_ptr<World::Timer> World::create_timer(std::function<void()> callback) {
  return std::make_unique<VirtualTimer>(*this, std::move(callback));
}

Result<std::unique_ptr<World::Watch>> World::watch(int fd, std::function<void()> callback) {
  CHECK(fd == kSocket && watch_ == nullptr);
  return std::make_unique<SocketWatch>(*this, std::move(callback));
}

}  // namespace cordon::fuzz::packets

// These are all of host_io.h that the stack uses, so the linker leaves the real ones out.
namespace cordon::host {

using fuzz::packets::current;
using fuzz::packets::World;

Result<size_t> read(int fd, MutableBytes into) {
  CHECK(fd == World::kSocket);
  return current->read(into);
}

// A failed check writes to stderr.
Result<size_t> write(int fd, Bytes from) {
  if (fd == World::kSocket) return current->write(from);
  const ssize_t size = ::write(STDERR_FILENO, from.data(), from.size());
  return size < 0 ? Result<size_t>(Errno::last()) : static_cast<size_t>(size);
}

void close(int fd) { CHECK(fd == World::kSocket); }

}  // namespace cordon::host
