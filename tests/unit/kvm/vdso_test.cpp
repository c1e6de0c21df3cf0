// The VM's vDSO, mapped into this process. Its syscalls go to Linux.
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include <gtest/gtest.h>

#include "kvm/clock/clock.h"
#include "kvm/clock/page.h"
#include "platform/native/native_host.h"

namespace cordon::kvm {
namespace {

class VmVdso : public testing::Test {
 protected:
  static constexpr size_t kPage = 4096;

  void SetUp() override {
    void* memory = mmap(nullptr, 3 * kPage, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    page_bytes = {static_cast<std::byte*>(memory), kPage};
    std::byte* image = page_bytes.data() + kPage;
    std::ranges::copy(vdso_image(), image);
    function = reinterpret_cast<decltype(function)>(find(image, "__vdso_clock_gettime"));
    ASSERT_NE(function, nullptr);
  }

  void TearDown() override { munmap(page_bytes.data(), 3 * kPage); }

  static std::byte* find(std::byte* image, std::string_view name) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
    const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff),
                             header.e_shnum);
    const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
    const auto* names = reinterpret_cast<const char*>(image + sections[table->sh_link].sh_offset);
    const std::span symbols(reinterpret_cast<const Elf64_Sym*>(image + table->sh_offset),
                            table->sh_size / sizeof(Elf64_Sym));
    for (const Elf64_Sym& symbol : symbols) {
      if (names + symbol.st_name == name) return image + symbol.st_value;
    }
    return nullptr;
  }

  [[nodiscard]] ClockPage& page() const { return *reinterpret_cast<ClockPage*>(page_bytes.data()); }

  [[nodiscard]] Duration read(clockid_t clock) const {
    timespec time{};
    EXPECT_EQ(function(clock, &time), 0);
    return Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec);
  }

  void expect_syscall() const {
    const Duration before = native->now(Clock::kRealtime);
    const Duration time = read(CLOCK_REALTIME);
    EXPECT_GE(time, before);
    EXPECT_LE(time, native->now(Clock::kRealtime));
  }

  // Clocks that stand still, each at its own time.
  static Forecast standstill(uint64_t start, uint64_t span) {
    return {start, span, {{{1'000'000'001}, {2'000'000'002}, {3'000'000'003}, {4'000'000'004}}}};
  }

  std::unique_ptr<platform::Host> native = platform::create_native_host();
  MutableBytes page_bytes;
  int (*function)(clockid_t, timespec*) = nullptr;
};

TEST_F(VmVdso, ReadsEachClockFromThePage) {
  page().write(standstill(0, UINT64_MAX), 1);
  EXPECT_EQ(read(CLOCK_REALTIME).in_nanoseconds(), 1'000'000'001);
  EXPECT_EQ(read(CLOCK_REALTIME_COARSE).in_nanoseconds(), 1'000'000'001);
  EXPECT_EQ(read(CLOCK_MONOTONIC).in_nanoseconds(), 2'000'000'002);
  EXPECT_EQ(read(CLOCK_MONOTONIC_COARSE).in_nanoseconds(), 2'000'000'002);
  EXPECT_EQ(read(CLOCK_MONOTONIC_RAW).in_nanoseconds(), 3'000'000'003);
  EXPECT_EQ(read(CLOCK_BOOTTIME).in_nanoseconds(), 4'000'000'004);
}

TEST_F(VmVdso, LeavesOtherClocksToTheKernel) {
  page().write(standstill(0, UINT64_MAX), 1);
  timespec time{};
  EXPECT_EQ(function(12345, &time), -EINVAL);
}

TEST_F(VmVdso, MakesASyscallOutsideTheForecast) {
  expect_syscall();
  page().write(standstill(0, read_counter()), 1);
  expect_syscall();
  page().write(standstill(read_counter() + (uint64_t{1} << 50), uint64_t{1} << 50), 2);
  expect_syscall();
}

TEST_F(VmVdso, MakesASyscallWhileThePageIsBeingWritten) {
  page().write(standstill(0, UINT64_MAX), 1);
  page_bytes[0] |= std::byte{1};
  expect_syscall();
}

TEST_F(VmVdso, PageStaysEmptyUnlessTheCounterIsShared) {
  const auto host = create_clock_host(platform::create_native_host(), page_bytes, false);
  const Duration end = host->now(Clock::kMonotonic) + Duration::milliseconds(2);
  while (host->now(Clock::kMonotonic) < end) host->yield();
  EXPECT_EQ(std::ranges::count(page_bytes, std::byte{}), kPage);
}

TEST_F(VmVdso, NoThreadReadsAnEarlierTimeThanAnotherHas) {
  const auto host = create_clock_host(platform::create_native_host(), page_bytes, true);
  std::atomic<Duration> latest;
  std::atomic<int> steps_back = 0;
  const auto race = [&] {
    for (int i = 0; i < 200'000; ++i) {
      const Duration seen = latest;
      const auto from_page = page().read(Clock::kMonotonic, read_counter);
      const Duration time = from_page && i % 2 == 0 ? *from_page : host->now(Clock::kMonotonic);
      if (time < seen) ++steps_back;
      latest = time;
    }
  };
  std::thread other(race);
  race();
  other.join();
  EXPECT_EQ(steps_back, 0);
}

}  // namespace
}  // namespace cordon::kvm
