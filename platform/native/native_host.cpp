#include "platform/native/native_host.h"

#include <pthread.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/futex.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "platform/base/arithmetic.h"
#include "platform/native/asio_reactor.h"

namespace cordon::platform {
namespace {

class FutexParker final : public Parker {
 public:
  void park(Duration deadline) override {
    if (state_.exchange(kParked) != kWoken) {
      const timespec time{deadline.in_seconds(), deadline.subsecond_nanoseconds()};
      const timespec* timeout = deadline == Duration::forever() ? nullptr : &time;
      syscall(SYS_futex, &state_, FUTEX_WAIT_BITSET_PRIVATE, kParked, timeout, nullptr,
              FUTEX_BITSET_MATCH_ANY);
    }
    state_ = kRunning;
  }

  void wake() override {
    if (state_.exchange(kWoken) == kParked) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  enum State : uint32_t { kRunning, kParked, kWoken };
  std::atomic<State> state_ = kRunning;
};

// Threads that have finished one body wait for another, since a guest makes and ends tasks all day.
class NativeHost final : public Host {
 public:
  explicit NativeHost(size_t max_idle) : max_idle_(max_idle) {}

  ~NativeHost() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    work_arrived_.notify_all();
    thread_left_.wait(lock, [&] { return threads_ == 0; });
  }

  Duration now(Clock clock) override {
    constexpr std::array kIds{CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME};
    timespec time{};
    clock_gettime(kIds[static_cast<size_t>(clock)], &time);
    return Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
  }

  void fill_random(MutableBytes bytes) override {
    while (!bytes.empty()) {
      const ssize_t size = TEMP_FAILURE_RETRY(getrandom(bytes.data(), bytes.size(), 0));
      CHECK(size > 0);
      bytes = bytes.subspan(static_cast<size_t>(size));
    }
  }

  Result<void> start_thread(std::function<void()> body) override {
    std::unique_lock lock(mutex_);
    if (idle_ <= work_.size()) TRY(add_thread());
    work_.push_back(std::move(body));
    lock.unlock();
    work_arrived_.notify_one();
    return {};
  }

  void yield() override { sched_yield(); }

  std::unique_ptr<Parker> create_parker() override { return std::make_unique<FutexParker>(); }

  std::unique_ptr<Reactor> create_reactor() override { return create_asio_reactor(); }

 private:
  static constexpr size_t kStackSize = kMiB;

  Result<void> add_thread() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackSize);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    const auto enter = [](void* host) -> void* {
      static_cast<NativeHost*>(host)->serve();
      return nullptr;
    };
    pthread_t thread{};
    const int error = pthread_create(&thread, &attributes, enter, this);
    pthread_attr_destroy(&attributes);
    if (error != 0) return Errno{EAGAIN};
    ++threads_;
    ++idle_;
    return {};
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      work_arrived_.wait(lock, [&] { return !work_.empty() || closing_ || idle_ > max_idle_; });
      --idle_;
      if (work_.empty()) break;
      std::function<void()> body = std::move(work_.front());
      work_.pop_front();
      lock.unlock();
      std::exchange(body, nullptr)();
      lock.lock();
      ++idle_;
    }
    --threads_;
    thread_left_.notify_all();
  }

  size_t max_idle_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable thread_left_;
  std::deque<std::function<void()>> work_;
  size_t threads_ = 0;
  size_t idle_ = 0;
  bool closing_ = false;
};

}  // namespace

std::unique_ptr<Host> create_native_host(size_t max_idle_threads) {
  return std::make_unique<NativeHost>(max_idle_threads);
}

}  // namespace cordon::platform
