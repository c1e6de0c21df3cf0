// Threads that never enter the kernel still share the CPUs, and still see changes to memory.

#include <deque>

#include "tests/syscalls/harness.h"

namespace cordon::conformance {
namespace {

TEST(Spinning, DozensOfThreadsAllMakeProgressAndKeepTheirState) {
  // Each leaves its last call while the others spin, so the time grows with the square of this.
  constexpr int kThreads = 48;
  static thread_local int own;
  std::atomic<int> arrived = 0;
  const Pipe start = make_pipe();
  std::deque<Thread> threads;
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      int in_vector = own = index;
      read_some(start.reader, 1);
      asm volatile("movd %0, %%xmm9; lock incl %1; 1: cmpl %2, %1; jl 1b; movd %%xmm9, %0"
                   : "+r"(in_vector), "+m"(arrived)
                   : "i"(kThreads)
                   : "xmm9", "memory");
      EXPECT_EQ(in_vector, index);
      EXPECT_EQ(own, index);
    });
  }
  // This wakes all at once. One by one, each would first wait for every spinner to have a turn.
  must(sys(SYS_close, start.writer));
  threads.clear();
  EXPECT_EQ(arrived, kThreads);
}

// Does `change` while a thread keeps doing `access`, which it then does once more.
siginfo_t fault_around(FunctionRef<void()> access, FunctionRef<void()> change) {
  std::atomic<bool> started = false;
  std::atomic<bool> changed = false;
  siginfo_t info{};
  Thread spinner([&] {
    info = fault_of([&] {
      for (; !changed; started = true) access();
      access();
    });
  });
  eventually([&] { return started.load(); });
  change();
  changed = true;
  spinner.join();
  return info;
}

constexpr int kRounds = 5;

TEST(Spinning, AReaderSeesMunmap) {
  for (int round = 0; round < kRounds; ++round) {
    volatile char* page = map_pages(1);
    *page = 1;
    const siginfo_t info =
        fault_around([&] { EXPECT_EQ(*page, 1); }, [&] { must(sys(SYS_munmap, page, kPage)); });
    EXPECT_EQ(info.si_signo, SIGSEGV);
    EXPECT_EQ(info.si_code, SEGV_MAPERR);
  }
}

TEST(Spinning, AWriterSeesMprotect) {
  for (int round = 0; round < kRounds; ++round) {
    auto& count = *reinterpret_cast<std::atomic<long>*>(map_pages(1));
    long just_after = 0;
    const auto protect = [&] {
      must(sys(SYS_mprotect, &count, kPage, PROT_READ));
      just_after = count;
    };
    EXPECT_EQ(fault_around([&] { ++count; }, protect).si_code, SEGV_ACCERR);
    EXPECT_EQ(count, just_after);
  }
}

TEST(Spinning, AWriterLosesNothingToForkAndLeavesTheChildAlone) {
  auto& count = *reinterpret_cast<std::atomic<long>*>(map_pages(1));
  auto& mirror = shared<std::atomic<long>>();
  const auto fork_and_watch = [&] {
    in_child([&] {
      const long at_first = count;
      const long mirrored = mirror;
      eventually([&] { return mirror > mirrored + 1; });
      EXPECT_EQ(count, at_first);
    });
  };
  for (int round = 0; round < kRounds; ++round) {
    EXPECT_EQ(fault_around([&] { ++count, ++mirror; }, fork_and_watch).si_signo, 0);
    EXPECT_EQ(count, mirror);
  }
}

}  // namespace
}  // namespace cordon::conformance
