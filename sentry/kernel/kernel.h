#pragma once

#include <memory>
#include <string>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/budget.h"
#include "platform/platform.h"
#include "sentry/kernel/kernel_lock.h"

namespace cordon::control {
struct Notice;
}

namespace cordon::sentry {

class EventLoop;
class Task;

// One sandbox's kernel. The sentry has no mutable globals: all its state hangs from here.
class Kernel {
 public:
  struct Options {
    uint32_t cpu_count = 1;
    uint64_t memory_size = kGiB;  // What the guest is told that the machine has.
    uint64_t heap_limit = kGiB;
    uint64_t disk_limit = 64 * kGiB;
    uint32_t task_limit = 4096;
    std::string cpu_description;  // One processor's lines of /proc/cpuinfo.
    // Takes one line of text that may quote the guest. Called under the kernel lock.
    std::function<void(std::string_view)> log;
    // What the launcher holds the sandbox to. The kernel only tells the guest.
    uint64_t millicpus = 0;  // 0: no limit.
    bool is_memory_limited = false;
    bool notices_programs = false;
    bool patches_programs = true;  // See Patcher.
    // Called under the kernel lock.
    std::function<void(const control::Notice&)> notify;
  };

  struct Statistics {
    uint64_t tasks_created = 0;
    uint64_t waits = 0;
    uint64_t syscalls = 0;
    uint64_t shortcuts = 0;  // Those that came by Platform::Shortcut.
  };

  static constexpr std::string_view kRelease = "6.1.0-cordon";
  static constexpr std::string_view kVersion = "#1 SMP Cordon";

  Kernel(platform::Platform& platform, platform::Host& host, Options options);
  // Kills every task and waits for it. Call without the lock, after the event loop has returned.
  ~Kernel();

  // For threads that enter the kernel from outside. Handlers already hold it.
  [[nodiscard]] KernelLock& lock() { return lock_; }

  [[nodiscard]] platform::Platform& platform() const { return platform_; }
  [[nodiscard]] platform::Host& host() const { return host_; }
  [[nodiscard]] const Options& options() const { return options_; }
  // Takes the limits and sizes of `options`, but for the number of processors.
  void resize(const Options& options);
  [[nodiscard]] EventLoop& event_loop() const { return *event_loop_; }
  Statistics& statistics() { return statistics_; }

  // Sentry memory held for the guest, in bytes (ENOMEM), and the space that its files take
  // (ENOSPC).
  Budget& heap() { return heap_; }
  Budget& disk() { return disk_; }
  // The guest's tasks, zombies included (EAGAIN).
  Budget& task_slots() { return task_slots_; }

  [[nodiscard]] Duration monotonic() const { return host_.now(platform::Host::Clock::kMonotonic); }
  [[nodiscard]] Duration realtime() const { return host_.now(platform::Host::Clock::kRealtime); }
  // The clock of /proc/uptime and of processes' start times. It is CLOCK_BOOTTIME.
  [[nodiscard]] Duration uptime() const { return host_.now(platform::Host::Clock::kBoottime); }

  // A number, from 1 up, that nothing else in this kernel has.
  uint64_t unique_id() { return ++last_id_; }

  void log(std::string_view line) const;
  void notify(const control::Notice& notice) const;

  // Drops `object` at the end of the current syscall or event, so that a long chain is freed by a
  // loop and not by recursive destructors.
  void release_later(std::shared_ptr<void> object) { doomed_.push_back(std::move(object)); }
  void release_doomed();

  // A subsystem's kernel-wide state, made on first use from `Kernel&` or from nothing. Subsystems
  // outlive every task, and are destroyed in the reverse order of their making.
  template <class T>
  T& subsystem() {
    static constexpr char kKey = 0;
    for (const auto& [key, state] : subsystems_) {
      if (key == &kKey) return *static_cast<T*>(state.get());
    }
    std::shared_ptr<T> state;
    if constexpr (std::is_constructible_v<T, Kernel&>) {
      state = std::make_shared<T>(*this);
    } else {
      state = std::make_shared<T>();
    }
    subsystems_.emplace_back(&kKey, state);
    return *state;
  }

 private:
  KernelLock lock_;
  platform::Platform& platform_;
  platform::Host& host_;
  Options options_;
  Statistics statistics_;
  Budget heap_;
  Budget disk_;
  Budget task_slots_;
  uint64_t last_id_ = 0;
  std::unique_ptr<EventLoop> event_loop_;
  std::vector<std::shared_ptr<void>> doomed_;
  std::vector<std::pair<const void*, std::shared_ptr<void>>> subsystems_;
};

}  // namespace cordon::sentry
