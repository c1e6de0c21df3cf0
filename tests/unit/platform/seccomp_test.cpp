// What only the seccomp platform has: its stubs. tests/kvm has what every platform must do.
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"
#include "platform/seccomp/host_process.h"
#include "platform/seccomp/seccomp_platform.h"
#include "platform/stub/images.h"

namespace cordon::platform::seccomp {
namespace {

using namespace std::string_view_literals;
using Reason = Stop::Reason;

constexpr Address kCode{0x100000};
constexpr Address kData{0x200000};
constexpr uint32_t kReadWrite = PROT_READ | PROT_WRITE;
constexpr auto kSyscall = "\x0f\x05"sv;
constexpr auto kLoadThenSyscall = "\x48\x8b\x37\x0f\x05"sv;   // mov rsi, [rdi]; syscall
constexpr auto kStoreThenSyscall = "\x48\x89\x37\x0f\x05"sv;  // mov [rdi], rsi; syscall

Range pages(Address start, uint64_t count) { return {start, start + count * kPageSize}; }

// Where a guest could jump to make a call that seems to be the stub's.
uint64_t syscall_in_stub() { return stub::kBase + as_text(stub::code_image()).find(kSyscall); }

// The children of this process whose lowest mapping is at kCode.
std::vector<pid_t> users_of_the_code() {
  std::vector<pid_t> users;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream children(thread.path() / "children");
    for (pid_t child = 0; children >> child;) {
      uint64_t lowest = 0;
      std::ifstream("/proc/" + std::to_string(child) + "/maps") >> std::hex >> lowest;
      if (lowest == kCode.value) users.push_back(child);
    }
  }
  return users;
}

class SeccompPlatform : public testing::Test {
 protected:
  void SetUp() override {
    pthread_sigmask(SIG_SETMASK, nullptr, &old_mask_);
    auto created = create_platform(HostVdso::locate());
    ASSERT_TRUE(created.ok()) << created.error().message;
    platform_ = created.take();
    space_ = platform_->create_address_space().take();
    ASSERT_TRUE(apply(Map{pages(kCode, 1), kReadWrite | PROT_EXEC}).ok());
    ASSERT_TRUE(apply(Map{pages(kData, 4), kReadWrite}).ok());
    context_ = space_->create_context().take();
  }

  void TearDown() override {
    context_.reset();
    space_.reset();
    platform_.reset();
    pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG | __WALL), -1) << "a stub is left";
  }

  Result<void> apply(const Change& change) { return space_->apply({&change, 1}); }

  Stop run(std::string_view code) {
    EXPECT_EQ(space_->write(kCode, text_bytes(code)), code.size());
    return run_at(kCode.value);
  }

  Stop run_at(uint64_t address) {
    registers_.rip = address;
    return context_->run(registers_);
  }

  static uint32_t word_at(AddressSpace& space, Address address) {
    uint32_t word = 0;
    EXPECT_EQ(space.read(address, mutable_bytes_of(word)), sizeof word);
    return word;
  }

  sigset_t old_mask_{};
  std::unique_ptr<Platform> platform_;
  std::unique_ptr<AddressSpace> space_;
  std::unique_ptr<Context> context_;
  Registers registers_{.cs = kUserCodeSegment, .ss = kUserStackSegment};
};

TEST_F(SeccompPlatform, TrapsTheControlThreadsCallsEvenFromTheStubsCode) {
  for (const int32_t number :
       {SYS_mmap, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_clone, SYS_tgkill, SYS_prctl,
        SYS_seccomp, SYS_close, SYS_write, SYS_futex}) {
    registers_.rax = static_cast<uint64_t>(number);
    registers_.rdi = kData.value;
    const Stop stop = run_at(syscall_in_stub());
    EXPECT_EQ(stop.reason, Reason::kSyscall);
    EXPECT_EQ(stop.syscall_number, number);
  }
}

TEST_F(SeccompPlatform, GuestCannotWriteTheStubsCodeOrOrders) {
  for (const uint64_t offset : {0, STUB_SEATS, STUB_CONSTANTS, STUB_VDSO, STUB_ORDERS}) {
    registers_.rdi = stub::kBase + offset;
    const Stop stop = run(kStoreThenSyscall);
    ASSERT_EQ(stop.reason, Reason::kFault);
    EXPECT_EQ(stop.fault.code, SEGV_ACCERR);
  }
  // Nor can it have the sentry write there, or in a mailbox.
  EXPECT_EQ(space_->write({stub::kBase + STUB_MAILBOXES}, bytes_of(1)), 0);
}

TEST_F(SeccompPlatform, ForkSharesNoMailbox) {
  const auto second_thread = space_->create_context().take();
  ASSERT_EQ(space_->write(kCode, text_bytes(kLoadThenSyscall)), kLoadThenSyscall.size());
  const auto child = space_->fork().take();

  registers_.rip = kCode.value;
  registers_.rdi = stub::kBase + STUB_MAILBOXES + STUB_MAILBOX_SIZE;
  EXPECT_EQ(child->create_context().take()->run(registers_).reason, Reason::kFault);
  EXPECT_EQ(run(kLoadThenSyscall).reason, Reason::kSyscall);
}

TEST_F(SeccompPlatform, KillsAGuestThatHasBlockedEverySignal) {
  ucontext_t forged{};
  forged.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(kCode.value);
  forged.uc_mcontext.gregs[REG_RDI] = static_cast<greg_t>((kData + kPageSize).value);
  forged.uc_mcontext.gregs[REG_CSGSFS] = kUserCodeSegment;
  std::memset(&forged.uc_sigmask, 0xff, sizeof forged.uc_sigmask);
  ASSERT_NE(space_->write(kData + 64, std::as_bytes(std::span(&forged, 1))), 0);
  ASSERT_NE(space_->write(kCode, text_bytes("\xff\x07\xeb\xfc"sv)),
            0);  // Counts at [rdi] for ever.
  registers_.rsp = kData.value + 64;

  const std::jthread other([&] {
    while (word_at(*space_, kData + kPageSize) == 0) std::this_thread::yield();
    context_->interrupt();
    context_->kill();
  });
  EXPECT_EQ(run_at(stub::kBase + STUB_ENTRY_SIGRETURN).reason, Reason::kDied);
}

TEST_F(SeccompPlatform, NoInterruptionIsLostOnTheWayBackFromTheShortcut) {
  const Platform::Shortcut& shortcut = platform_->layout().shortcut;
  // After the prologue: lea 3(%rip), %rcx; jmp *%rbx; nop; syscall; and then a loop for ever.
  const std::string code = std::string(as_text(shortcut.prologue))
                               .append("\x48\x8d\x0d\x03\0\0\0\xff\xe3\x90\x0f\x05\xeb\xfe"sv);
  ASSERT_EQ(space_->write(kCode, text_bytes(code)), code.size());
  registers_.rbx = shortcut.entry.value;
  ASSERT_EQ(run_at(kCode.value).reason, Reason::kSyscall);  // It gets its badge.
  for (int round = 0; round < 2000; ++round) {
    Stop stop{Reason::kInterrupted};
    while (stop.reason == Reason::kInterrupted) stop = run_at(kCode.value);
    ASSERT_TRUE(stop.took_shortcut);
    std::atomic<bool> is_ready = false;
    const std::jthread other([&] {
      is_ready = true;
      for (int spins = 0; spins < round; ++spins) asm volatile("");
      context_->interrupt();
    });
    while (!is_ready) std::this_thread::yield();
    ASSERT_EQ(context_->run(registers_).reason, Reason::kInterrupted);
    ASSERT_EQ(registers_.rip, kCode.value + code.size() - 2);
  }
}

TEST(Badge, NoOtherPairOfSelectorsHasItsCode) {
  std::vector<uint16_t> loadable;
  for (const int entry : {0, 4, 5, 6, 15}) {
    for (int privilege = 0; privilege < 4; ++privilege) loadable.push_back(8 * entry + privilege);
  }
  std::set<size_t> codes;
  for (const uint16_t ds : loadable) {
    for (const uint16_t es : loadable) codes.insert(stub::Badge{ds, es}.code());
  }
  EXPECT_EQ(codes.size(), loadable.size() * loadable.size());
  EXPECT_LT(*codes.rbegin(), sizeof(stub::Seats::by_code));
}

TEST_F(SeccompPlatform, SeesThroughAFalsePidfd) {
  // Keeps writing 0, the number of standard input, where the host leaves a new thread's pidfd.
  const auto liar_code = "\x89\x37\xeb\xfc"sv;
  registers_.rdi = stub::kBase + STUB_REPORT + offsetof(stub::Report, pidfd);
  std::jthread liar([&] { EXPECT_EQ(run(liar_code).reason, Reason::kDied); });
  // Tearing down waits for all of these, so it would hang if one could not be killed.
  for (int count = 0; count < 50; ++count) EXPECT_TRUE(space_->create_context().ok());
  context_->kill();
}

TEST_F(SeccompPlatform, ReportsAKillByTheHostOnlyWhenEverySharerHasGone) {
  // So that the last of them takes a while.
  const Range ballast = pages({0x10000000}, 16384);
  ASSERT_TRUE(apply(Map{ballast, kReadWrite}).ok());
  ASSERT_TRUE(apply(Populate{ballast, true}).ok());
  auto victims = users_of_the_code();
  ASSERT_EQ(std::erase(victims, space_->host_process()), 1);
  ASSERT_EQ(victims.size(), 1);
  const auto second_thread = space_->create_context().take();
  const auto users = users_of_the_code();
  ASSERT_EQ(users.size(), 3);

  kill(victims.front(), SIGKILL);
  EXPECT_EQ(run_at(kCode.value).reason, Reason::kDied);
  for (const pid_t user : users) EXPECT_EQ(kill(user, 0), -1);
}

TEST_F(SeccompPlatform, GuestThreadsDieWithAControlThreadThatTheHostKills) {
  ASSERT_NE(space_->write(kCode, text_bytes("\xeb\xfe"sv)), 0);  // Loops for ever.
  kill(space_->host_process(), SIGKILL);
  EXPECT_EQ(run_at(kCode.value).reason, Reason::kDied);
}

TEST(Pidfd, OwnerIsFoundBothWays) {
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  const UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  EXPECT_EQ(pidfd_owner(pidfd.get()), child);
  EXPECT_EQ(pidfd_owner_by_stopping(pidfd.get()), child);
  EXPECT_EQ(pidfd_owner(STDERR_FILENO), 0);
  EXPECT_EQ(pidfd_owner_by_stopping(STDERR_FILENO), 0);
  // It was continued, or this would stay pending.
  kill(child, SIGTERM);
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
}

}  // namespace
}  // namespace cordon::platform::seccomp
