#include "tools/fuzz/targets/monitor/mock_platform.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>

namespace cordon::fuzz {
namespace {

using namespace platform;

void check_pages(Range range) {
  CHECK(!range.empty() && page_aligned(range.start.value) && page_aligned(range.end.value));
  CHECK(kLayout.guest.contains(range));
}

void check_protection(uint32_t protection) {
  CHECK((protection & ~uint32_t{PROT_READ | PROT_WRITE | PROT_EXEC}) == 0);
}

void check(const Map& map) {
  check_pages(map.range);
  check_protection(map.protection);
  CHECK(map.file ? fcntl(map.file->get(), F_GETFD) >= 0 : !map.shared && map.offset == 0);
  CHECK(page_aligned(map.offset) && map.offset <= INT64_MAX - map.range.size());
}

void check(const Protect& protect) {
  check_pages(protect.range);
  check_protection(protect.protection);
}

// Only the platform knows whether the pages are alike, so it must bear with those that are not.
void check(const Move& move) {
  check_pages(move.from);
  check_pages(move.to);
  const bool grows = move.to.start == move.from.start && move.to.end > move.from.end;
  CHECK(grows ? !move.keep_source : !move.to.overlaps(move.from));
  CHECK(move.to.size() >= move.from.size());
}

void check(const auto& other) { check_pages(other.range); }

// The sentry gets no new code, and shares no page.
void check_for_sentry(const Change& change) {
  CHECK(!std::holds_alternative<Move>(change) && !std::holds_alternative<Pin>(change));
  if (const auto* map = std::get_if<Map>(&change)) {
    CHECK(!map->file && (map->protection & PROT_EXEC) == 0);
  } else if (const auto* protect = std::get_if<Protect>(&change)) {
    CHECK((protect->protection & PROT_EXEC) == 0);
  }
}

void check_ring_3(const Registers& registers) {
  // The I/O privilege level, virtual-8086 mode, virtual interrupts, and the reserved bits.
  constexpr uint64_t kPrivileged = ~uint64_t{0x3f'ffff} | 0x1a'b028;
  constexpr uint64_t kInterruptsOn = 0x202;
  CHECK((registers.rflags & (kPrivileged | kInterruptsOn)) == kInterruptsOn);
  CHECK(registers.cs % 4 == 3 && registers.ss % 4 == 3);
  for (const uint64_t base : {registers.fs_base, registers.gs_base}) {
    CHECK(base >> 47 == 0 || base >> 47 == 0x1'ffff);
  }
}

bool lies_in(Range bounds, Address start, size_t size) {
  const std::optional<Range> range = Range::sized(start, size);
  return range && bounds.contains(*range);
}

bool shows_unfilled_heap(Bytes bytes) {
  std::array<std::byte, 8> run{};
  run.fill(kHeapFiller);
  return memmem(bytes.data(), bytes.size(), run.data(), run.size()) != nullptr;
}

class MockSpace final : public AddressSpace {
 public:
  // The sentry's.
  explicit MockSpace(MockPlatform& platform)
      : platform(platform), memory_(platform.sentry_memory) {}
  // A guest's.
  MockSpace(MockPlatform& platform, MockMemory contents)
      : platform(platform), own_(std::move(contents)), memory_(*own_) {
    ++platform.guest_spaces;
  }

  ~MockSpace() override {
    CHECK(contexts == 0);
    if (!is_sentrys()) --platform.guest_spaces;
  }

  [[nodiscard]] bool is_sentrys() const { return !own_; }

  Result<void> apply(std::span<const Change> changes) override {
    for (const Change& change : changes) {
      std::visit([](const auto& one) { check(one); }, change);
      if (is_sentrys()) check_for_sentry(change);
    }
    TRY(begin_slow_call());
    for (const Change& change : changes) {
      const Result<void> result = memory_.apply(change);
      is_dead = !result.ok() && changes.size() > 1;
      TRY(result);
    }
    return {};
  }

  Result<std::unique_ptr<AddressSpace>> fork() override {
    CHECK(!is_sentrys());
    TRY(begin_slow_call());
    return std::make_unique<MockSpace>(platform, memory_);
  }

  Result<std::unique_ptr<Context>> create_context() override;

  size_t read(Address from, MutableBytes into) override {
    if (!is_sentrys() && lies_in(kLayout.vdso, from, into.size())) {
      std::ranges::fill(into, std::byte{0x7f});
      return into.size();
    }
    CHECK(lies_in(kLayout.guest, from, into.size()));
    if (!is_sentrys()) platform.director.let_others_run();
    const size_t size = is_dead ? 0 : memory_.read(from, into);
    if (is_sentrys() && platform.director.should_spoil_arguments()) {
      // No address, size, handle or word of flags that is made of these is valid.
      memory_.write(from, std::vector(size, std::byte{0xf7}));
    }
    return size;
  }

  size_t write(Address to, Bytes from) override {
    CHECK(lies_in(kLayout.guest, to, from.size()));
    CHECK(!shows_unfilled_heap(from));
    if (!is_sentrys()) platform.director.let_others_run();
    return is_dead ? 0 : memory_.write(to, from);
  }

  // Another thread can unmap the word at any time, so the monitor cannot promise that it is there.
  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) override {
    CHECK(word.value % sizeof expected == 0 && lies_in(kLayout.guest, word, sizeof expected));
    TRY(begin_slow_call());
    uint32_t found = 0;
    if (memory_.read(word, mutable_bytes_of(found)) == 0) return Errno{EFAULT};
    if (memory_.write(word, bytes_of(found == expected ? desired : found)) == 0)
      return Errno{EFAULT};
    return found == expected;
  }

  // It answers for only half of the pages, as a careless platform might.
  Result<void> residency(Address start, MutableBytes pages) override {
    const Range range{start, start + pages.size() * kPageSize};
    check_pages(range);
    TRY(begin_slow_call());
    std::ranges::fill(pages.first(pages.size() / 2),
                      memory_.is_mapped(range) ? std::byte{1} : std::byte{0});
    return {};
  }

  Result<uint64_t> peak_resident_size() override {
    TRY(begin_slow_call());
    return kPageSize;
  }

  MockPlatform& platform;
  uint32_t contexts = 0;
  bool is_dead = false;

 private:
  Result<void> begin_slow_call() {
    const Result<void> result = platform.wait_for_host();
    return is_dead ? Errno{ESRCH} : result;
  }

  std::optional<MockMemory> own_;
  MockMemory& memory_;
};

class MockContext final : public Context {
 public:
  explicit MockContext(MockSpace& space) : space_(space) {
    ++space_.contexts;
    ++count();
  }

  ~MockContext() override {
    CHECK(!running_);
    --space_.contexts;
    --count();
  }

  Stop run(Registers& registers) override {
    check_ring_3(registers);
    if (space_.is_sentrys()) {
      CHECK(registers.cs == kUserCodeSegment && registers.ss == kUserStackSegment);
      return space_.platform.director.run_sentry(registers);
    }
    CHECK(!std::exchange(running_, true));
    space_.platform.director.let_others_run();
    running_ = false;
    if (killed_ || space_.is_dead) return {Stop::Reason::kDied};
    if (std::exchange(interrupted_, false)) return {Stop::Reason::kInterrupted};
    return {.reason = static_cast<Stop::Reason>(registers.rax % 3),
            .syscall_number = static_cast<int32_t>(registers.rdi),
            .fault = {.signal = SIGSEGV, .address = {registers.rip}}};
  }

  void interrupt() override { interrupted_ = true; }
  void kill() override { killed_ = true; }

  void save_fp(FpState& state) override {
    CHECK(!running_);
    state = fp_;
  }

  void load_fp(const FpState& state) override {
    CHECK(!running_ && state.loadable(kLayout.fp));
    fp_ = state;
  }

  CpuTime cpu_time() override { return {Duration::seconds(2), Duration::seconds(1)}; }

 private:
  [[nodiscard]] uint32_t& count() const {
    return space_.is_sentrys() ? space_.platform.sentry_threads : space_.platform.guest_contexts;
  }

  FpState fp_;
  MockSpace& space_;
  bool running_ = false;
  bool interrupted_ = false;
  bool killed_ = false;
};

Result<std::unique_ptr<Context>> MockSpace::create_context() {
  TRY(begin_slow_call());
  return std::make_unique<MockContext>(*this);
}

}  // namespace

Result<void> MockPlatform::wait_for_host() {
  director.let_others_run();
  if (director.host_should_fail()) return Errno{ENOMEM};
  return {};
}

Result<std::unique_ptr<AddressSpace>> MockPlatform::create_address_space() {
  TRY(wait_for_host());
  return std::make_unique<MockSpace>(*this, MockMemory());
}

std::unique_ptr<AddressSpace> MockPlatform::create_sentry_space() {
  CHECK(sentry_memory.apply(Map{kLayout.guest, PROT_READ | PROT_WRITE}).ok());
  return std::make_unique<MockSpace>(*this);
}

}  // namespace cordon::fuzz
