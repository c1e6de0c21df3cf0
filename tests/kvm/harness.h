// What the tests of platform/platform.h are written with. One suite states the contract, and runs
// on every platform, with a few instructions of machine code for a guest.
#pragma once

#include <signal.h>
#include <sys/mman.h>

#include <future>
#include <thread>

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"
#include "platform/base/function_ref.h"
#include "platform/platform.h"

// The guest address of these instructions, in Intel's syntax. Every `Space` holds them.
#define GUEST_CODE(instructions)                                   \
  ([] {                                                            \
    const std::byte* start = nullptr;                              \
    asm(".pushsection guest_code, \"a\"\n.intel_syntax noprefix\n" \
        "9999: " instructions                                      \
        "\nud2\n.att_syntax\n.popsection\n"                        \
        "lea 9999b(%%rip), %0"                                     \
        : "=r"(start));                                            \
    return ::cordon::platform::contract::guest_address_of(start);  \
  }())

// Declares a suite whose TEST_Ps run on every platform.
#define CONTRACT_SUITE(name)                                        \
  class name : public PlatformTest {};                              \
  INSTANTIATE_TEST_SUITE_P(Kvm, name, testing::Values(Tier::kKvm)); \
  INSTANTIATE_TEST_SUITE_P(Seccomp, name, testing::Values(Tier::kSeccomp))

namespace cordon::platform::contract {

using Reason = Stop::Reason;

constexpr Address kCode{0x100000};
constexpr Address kData{0x10000000};  // Nothing is mapped from here up.
constexpr Address kElsewhere{0x7000'0000'0000};
constexpr uint32_t kReadWrite = PROT_READ | PROT_WRITE;
constexpr uint64_t kWord = sizeof(uint64_t);
// More than any platform has vCPUs.
constexpr uint64_t kCrowd = 300;

constexpr Address page(uint64_t index, Address start = kData) { return start + index * kPageSize; }
constexpr Range pages(Address start, uint64_t count) { return {start, page(count, start)}; }

Address guest_address_of(const std::byte* code);

// Ends the test if the result is an error.
template <class T>
T must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().text());
  return result.take();
}

// Polls until the condition holds. One that never does is left to the watchdog.
void eventually(FunctionRef<bool()> condition);

// How a guest's access to memory ended.
enum class Access {
  kDone,
  kUnmapped,    // SEGV_MAPERR
  kForbidden,   // SEGV_ACCERR
  kBeyondFile,  // BUS_ADRERR
  kOther,       // Anything else, a fault at another address included.
};
Access access_of(const Stop& stop, Address address);
std::ostream& operator<<(std::ostream& out, Access access);

struct Thread {
  // Both go on after an interruption, which needs no cause.
  Stop run(Address code);
  Stop resume();
  // Runs on a host thread of its own. Leave the registers alone until it has stopped.
  [[nodiscard]] std::future<Stop> start(Address code);

  std::unique_ptr<Context> context;
  Registers registers{.rflags = 0x202, .cs = kUserCodeSegment, .ss = kUserStackSegment};
};

// An address space. What is not named `try_` or `can_` fails the test unless it works.
class Space {
 public:
  // An empty one, apart from the guest code.
  explicit Space(Platform& platform);

  AddressSpace* operator->() { return space_.get(); }
  Space fork() { return Space(must(space_->fork())); }
  Thread create_thread() { return {must(space_->create_context())}; }

  Result<void> try_apply(const Change& change) { return space_->apply({&change, 1}); }
  void apply(const Change& change) { must(try_apply(change)); }
  void map(Address start, uint64_t count) { apply(Map{pages(start, count), kReadWrite}); }

  // Words, from the host's side.
  uint64_t read(Address from);
  void write(Address to, uint64_t word);
  bool can_read(Address from);
  bool can_write(Address to);

  // Words, by guest code. One host thread at a time may use these.
  uint64_t load(Address from);
  void store(Address to, uint64_t word);
  Access try_load(Address from, uint64_t* word = nullptr);
  Access try_store(Address to, uint64_t word = 0);
  // Stores `word`, plus the page's index, at the start of each page.
  void fill(Range range, uint64_t word);
  // How many pages do not start as `fill` would leave them.
  uint64_t count_unlike(Range range, uint64_t word);
  // How many words are not zero.
  uint64_t count_nonzero(Range range);

  // The thread that does those.
  Thread& thread();

 private:
  explicit Space(std::unique_ptr<AddressSpace> space) : space_(std::move(space)) {}

  std::unique_ptr<AddressSpace> space_;
  Thread thread_;
};

// A file in memory, of zeros.
class File {
 public:
  explicit File(uint64_t size);

  [[nodiscard]] Map mapped_shared(Range range, uint64_t offset = 0) const;
  [[nodiscard]] Map mapped_private(Range range, uint64_t offset = 0) const;
  [[nodiscard]] SharedFd reopen(int flags) const;
  void resize(uint64_t size) const;
  [[nodiscard]] uint64_t read(uint64_t offset) const;
  void write(uint64_t offset, uint64_t word) const;

 private:
  SharedFd fd_;
};

enum class Tier { kSeccomp, kKvm };

class PlatformTest : public testing::TestWithParam<Tier> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Platform& platform() { return *platform_; }
  Space& space() { return *space_; }

 private:
  sigset_t old_mask_{};
  std::unique_ptr<Platform> platform_;
  std::unique_ptr<Host> host_;
  std::optional<Space> space_;
  std::promise<void> finished_;
  std::jthread watchdog_;
};

}  // namespace cordon::platform::contract
