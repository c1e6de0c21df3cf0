// Calls that are well formed and make no sense, from several threads at once. The monitor hands
// them to the platform, so it is only as sound as that is.
#include <future>
#include <random>
#include <set>

#include "tests/microvm/harness.h"

namespace cordon::microvm::test {
namespace {

constexpr int kWorkers = 3;
constexpr int kSteps = 4000;
// It lies across the ends of page tables of two levels.
constexpr uint64_t kWindowPages = 1200;
constexpr Address kWindow{kGiB - kWindowPages / 2 * kPageSize};
constexpr Address kToucher{0x400000};

// Any worker may replace any of these, and close what was there.
struct Pool {
  using Slots = std::array<std::atomic<Handle>, 3>;

  Handle ancestor;
  Slots files{};
  Slots spaces{};
  Slots contexts{};
};

class Worker {
 public:
  Worker(Vm& vm, Pool& pool, unsigned seed)
      : puppet_(vm.start_thread()), pool_(pool), buffer_(vm.reserve(64 * kKiB)), random_(seed) {}

  // Returns the calls that succeeded at least once.
  std::set<Call> work() {
    for (int count = 0; count < kSteps; ++count) step();
    return succeeded_;
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }
  uint32_t some_of(uint32_t bits) { return random_() & bits; }
  std::atomic<Handle>& any(Pool::Slots& slots) { return slots[below(slots.size())]; }
  Handle space() { return any(pool_.spaces); }
  Address page() { return kWindow + below(kWindowPages) * kPageSize; }
  Range range() { return pages(page(), 1 + below(below(4) == 0 ? kWindowPages : 40)); }

  template <class... Values>
  int64_t call(Call number, Values... values) {
    const int64_t result = puppet_.call(number, values...);
    if (result >= 0) succeeded_.insert(number);
    return result;
  }

  void replace(Pool::Slots& slots, int64_t made) {
    if (made < 0) return;
    EXPECT_EQ(call(kClose, any(slots).exchange(static_cast<Handle>(made))), 0);
  }

  Change any_change() {
    Change change{.kind = below(3) == 0 ? Kind::kMap : Kind(below(raw(Kind::kLast) + 1)),
                  .range = range()};
    const uint32_t protection = below(2) == 0 ? kReadWrite : some_of(kReadWrite | kExecutable);
    switch (change.kind) {
      case Kind::kMap:
        change.protection = protection;
        change.options = some_of(Change::kPopulated | Change::kSparse | Change::kFromFile);
        if ((change.options & Change::kFromFile) == 0) break;
        change.options |= some_of(Change::kShared);
        change.file = any(pool_.files);
        change.offset = below(kWindowPages) * kPageSize;
        break;
      case Kind::kProtect: change.protection = protection; break;
      case Kind::kMove:
        change.options = some_of(Change::kKeepSource);
        change.to = pages(below(4) == 0 ? change.range.start : page(),
                          change.range.size() / kPageSize + below(3));
        break;
      case Kind::kPopulate: change.options = some_of(Change::kForWriting); break;
      case Kind::kPin: change.options = some_of(Change::kOnTouch); break;
      default: break;
    }
    return change;
  }

  void change() {
    // A batch that fails is the end of its space, so most are of one.
    puppet_.store(buffer_, bytes_of(std::array{any_change(), any_change()}));
    call(kChange, space(), buffer_, below(30) == 0 ? 2 : 1);
  }

  void run_guest() {
    const Registers registers{.rdi = raw(page()),
                              .rcx = 1 + below(100),
                              .rip = raw(kToucher + 16 * below(2)),
                              .cs = kUserCodeSegment,
                              .ss = kUserStackSegment};
    puppet_.store(buffer_, bytes_of(registers));
    call(kRun, any(pool_.contexts).load(), buffer_, 0);
  }

  void step() {
    const uint64_t file_size = below(2 * kWindowPages * kPageSize);
    switch (below(24)) {
      case 0:
        replace(pool_.spaces, call(kCreateSpace, below(4) == 0 ? pool_.ancestor : space()));
        break;
      case 1:
      case 2: replace(pool_.contexts, call(kCreateContext, space())); break;
      case 3: replace(pool_.files, call(kCreateMemoryFile, file_size)); break;
      case 4: call(kAllocate, any(pool_.files).load(), Allocation::kEndFile, 0, file_size); break;
      case 5:
        call(kInterrupt, any(pool_.contexts).load(),
             below(10) == 0 ? Interruption::kKill : Interruption::kStop);
        break;
      case 6: call(kCompareExchange, space(), page(), 0, 1); break;
      case 7: call(kMeasure, space(), page(), buffer_, below(100)); break;
      case 8: call(kSaveFp, any(pool_.contexts).load(), buffer_); break;
      case 9 ... 11:
        call(kCopy, space(), below(2), page() + below(kPageSize), buffer_, below(64 * kKiB));
        break;
      case 12 ... 16: run_guest(); break;
      default: change();
    }
  }

  Puppet puppet_;
  Pool& pool_;
  Address buffer_;
  std::mt19937 random_;
  std::set<Call> succeeded_;
};

// A space with code that writes to, or 16 bytes on reads, rcx pages from rdi.
Handle create_ancestor(Vm& vm) {
  // 1: mov [rdi], cl; add rdi, 4096; loop 1b; syscall
  std::array<uint8_t, 32> code{0x88, 0x0f, 0x48, 0x81, 0xc7, 0, 0x10, 0, 0, 0xe2, 0xf5, 0x0f, 0x05};
  std::copy_n(code.begin(), 16, code.begin() + 16);
  code[16] = 0x3a;  // cmp cl, [rdi]

  const Handle space = vm.done(kCreateSpace, kNoHandle);
  EXPECT_EQ(vm.change(space, {{Kind::kMap, 0, pages(kToucher), kReadWrite | kExecutable},
                              {Kind::kMap, 0, pages(kWindow, kWindowPages), kReadWrite}}),
            0);
  EXPECT_EQ(vm.call(kCopy, space, Direction::kToSpace, kToucher, vm.put(code), code.size()), 32);
  return space;
}

TEST(Random, NoSequenceOfCallsHarmsTheMonitorOrABystander) {
  Vm vm;
  Pool pool{create_ancestor(vm)};
  const std::string text(3 * kPageSize, 'b');
  const Address buffer = vm.put_text(text);
  vm.done(kCopy, pool.ancestor, Direction::kToSpace, kWindow, buffer, text.size());
  for (size_t slot = 0; slot < pool.spaces.size(); ++slot) {
    pool.files[slot] = vm.done(kCreateMemoryFile, kWindowPages * kPageSize);
    pool.spaces[slot] = vm.done(kCreateSpace, pool.ancestor);
    pool.contexts[slot] = vm.done(kCreateContext, pool.spaces[slot].load());
  }

  // With --gtest_shuffle it differs from run to run.
  const unsigned seed =
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  std::vector<std::future<std::set<Call>>> workers;
  workers.reserve(kWorkers);
  for (int index = 0; index < kWorkers; ++index) {
    workers.push_back(
        std::async(std::launch::async, &Worker::work, Worker(vm, pool, seed * kWorkers + index)));
  }
  const std::set expected{kClose,           kCreateSpace, kChange,        kCopy,
                          kCompareExchange, kMeasure,     kCreateContext, kRun,
                          kInterrupt,       kSaveFp,      kAllocate,      kCreateMemoryFile};
  for (auto& worker : workers) EXPECT_EQ(worker.get(), expected);

  const Address copy = vm.reserve(2 * text.size());
  vm.done(kCopy, pool.ancestor, Direction::kFromSpace, kWindow, copy, 2 * text.size());
  EXPECT_TRUE(vm.load(copy, 2 * text.size()) == text + std::string(text.size(), 0));
}

}  // namespace
}  // namespace cordon::microvm::test
