#include "tests/microvm/watched_platform.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "platform/base/log.h"

namespace cordon::microvm::test {
namespace {

using platform::AddressSpace;
using platform::Context;

// One thread of the monitor serves all the calls of one thread of the sentry.
thread_local std::vector<Range> read_in_this_call;

void note_read(Range range) {
  // `kWait` looks at its word each time that it wakes.
  if (range.size() == sizeof(uint32_t)) return;
  if (std::ranges::any_of(read_in_this_call, [&](Range old) { return old.overlaps(range); })) {
    log_line("the monitor read an argument twice");
    _exit(1);
  }
  read_in_this_call.push_back(range);
}

class WatchedContext final : public Context {
 public:
  explicit WatchedContext(std::unique_ptr<Context> inner) : inner_(std::move(inner)) {}

  platform::Stop run(Registers& registers) override {
    read_in_this_call.clear();
    return inner_->run(registers);
  }

  void interrupt() override { inner_->interrupt(); }
  void kill() override { inner_->kill(); }
  void save_fp(FpState& state) override { inner_->save_fp(state); }
  void load_fp(const FpState& state) override { inner_->load_fp(state); }
  platform::CpuTime cpu_time() override { return inner_->cpu_time(); }

 private:
  std::unique_ptr<Context> inner_;
};

class WatchedSpace final : public AddressSpace {
 public:
  explicit WatchedSpace(std::unique_ptr<AddressSpace> inner) : inner_(std::move(inner)) {}

  Result<std::unique_ptr<Context>> create_context() override {
    return std::make_unique<WatchedContext>(TRY(inner_->create_context()));
  }
  size_t read(Address from, MutableBytes into) override {
    note_read({from, from + into.size()});
    return inner_->read(from, into);
  }

  Result<void> apply(std::span<const platform::Change> changes) override {
    return inner_->apply(changes);
  }
  Result<std::unique_ptr<AddressSpace>> fork() override { return inner_->fork(); }
  size_t write(Address to, Bytes from) override { return inner_->write(to, from); }
  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) override {
    return inner_->compare_exchange(word, expected, desired);
  }
  Result<void> residency(Address start, MutableBytes pages) override {
    return inner_->residency(start, pages);
  }
  Result<uint64_t> peak_resident_size() override { return inner_->peak_resident_size(); }
  Result<uint64_t> private_size() override { return inner_->private_size(); }

 private:
  std::unique_ptr<AddressSpace> inner_;
};

class WatchedPlatform final : public platform::Platform {
 public:
  explicit WatchedPlatform(Platform& inner) : inner_(inner) {}

  Result<std::unique_ptr<AddressSpace>> create_address_space() override {
    if (has_sentry_.exchange(true)) return inner_.create_address_space();
    return std::make_unique<WatchedSpace>(TRY(inner_.create_address_space()));
  }

  [[nodiscard]] const Layout& layout() const override { return inner_.layout(); }
  Result<void> memory_barrier() override { return inner_.memory_barrier(); }

 private:
  Platform& inner_;
  std::atomic<bool> has_sentry_ = false;
};

}  // namespace

std::unique_ptr<platform::Platform> watch_reads(platform::Platform& inner) {
  return std::make_unique<WatchedPlatform>(inner);
}

}  // namespace cordon::microvm::test
