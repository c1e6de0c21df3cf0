// Clocks and deadlines.
#include <elf.h>

#include <atomic>

#include "kvm/microvm/shim/linux_calls.h"

namespace cordon::microvm::shim {
namespace {

constexpr int64_t kMillisecond = 1'000'000;

using ClockReader = int (*)(clockid_t, timespec*);
constinit std::atomic<ClockReader> known_reader;

bool same(const char* left, const char* right) {
  for (; *left == *right; ++left, ++right) {
    if (*left == '\0') return true;
  }
  return false;
}

// The vDSO is linked at 0, and has the older kind of hash table, which counts its symbols.
template <class T>
const T* in_vdso(uint64_t offset) {
  return reinterpret_cast<const T*>(shim_boot.vdso.start.value + offset);
}

uint64_t vdso_table(int64_t tag) {
  const auto& header = *in_vdso<Elf64_Ehdr>(0);
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const Elf64_Phdr& segment = in_vdso<Elf64_Phdr>(header.e_phoff)[index];
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = in_vdso<Elf64_Dyn>(segment.p_vaddr); entry->d_tag != DT_NULL;
         ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_ptr;
    }
  }
  __builtin_trap();
}

ClockReader find_reader() {
  if (!shim_boot.vdso.empty()) {
    const uint32_t count = in_vdso<uint32_t>(vdso_table(DT_HASH))[1];
    const auto* symbols = in_vdso<Elf64_Sym>(vdso_table(DT_SYMTAB));
    const char* names = in_vdso<char>(vdso_table(DT_STRTAB));
    for (const Elf64_Sym* symbol = symbols; symbol != symbols + count; ++symbol) {
      if (!same(names + symbol->st_name, "__vdso_clock_gettime")) continue;
      return reinterpret_cast<ClockReader>(shim_boot.vdso.start.value + symbol->st_value);
    }
  }
  return [](clockid_t clock, timespec* time) {
    return static_cast<int>(shim::clock_gettime(clock, time));
  };
}

Answer ask_monitor(Clock clock, timespec& time) {
  Time reading{};
  const Answer answer = call_monitor(Call::kClock, clock, kNoHandle, &reading);
  time = {reading.nanoseconds / kSecond, reading.nanoseconds % kSecond};
  return answer;
}

}  // namespace

// The vDSO comes here with what it cannot answer, so this must not go back to it.
Answer clock_gettime(clockid_t clock, timespec* time) {
  switch (clock) {
    case CLOCK_REALTIME: return ask_monitor(Clock::kRealtime, *time);
    case CLOCK_MONOTONIC: return ask_monitor(Clock::kMonotonic, *time);
    case CLOCK_MONOTONIC_RAW: return ask_monitor(Clock::kMonotonicRaw, *time);
    case CLOCK_BOOTTIME: return ask_monitor(Clock::kBoottime, *time);
    default: return -EINVAL;
  }
}

int64_t now(clockid_t clock) {
  if (known_reader == nullptr) known_reader = find_reader();
  timespec time{};
  known_reader.load()(clock, &time);
  return nanoseconds_after(0, time);
}

int64_t nanoseconds_after(int64_t start, const timespec& time) {
  if (time.tv_sec < 0 || time.tv_nsec < 0 || time.tv_nsec >= kSecond) return -1;
  int64_t sum = 0;
  const bool overflows = __builtin_mul_overflow(time.tv_sec, kSecond, &sum) ||
                         __builtin_add_overflow(sum, time.tv_nsec, &sum) ||
                         __builtin_add_overflow(sum, start, &sum);
  if (overflows) return kNoDeadline;
  return sum < 0 ? 0 : sum;
}

int64_t deadline_in(int milliseconds) {
  if (milliseconds < 0) return kNoDeadline;
  return milliseconds == 0 ? 0 : now(CLOCK_MONOTONIC) + milliseconds * kMillisecond;
}

}  // namespace cordon::microvm::shim
