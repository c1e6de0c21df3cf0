// What the sentry needs in order to run guest code. No Linux process semantics live here, and the
// sentry never asks which implementation it has.
//
// Calls marked "slow" may wait for the host; make them without the kernel lock. No destructor
// waits for a guest, but an address space's may take as long as freeing its pages does.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <variant>

#include "platform/base/address.h"
#include "platform/base/bytes.h"
#include "platform/base/cpu_state.h"
#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "platform/reactor.h"

namespace cordon::platform {

struct CpuTime {
  Duration user;
  Duration system;

  [[nodiscard]] Duration total() const { return user + system; }
  CpuTime& operator+=(const CpuTime& other) {
    user += other.user;
    system += other.system;
    return *this;
  }
};

// Why a guest thread stopped running. Everything in it came from the guest.
struct Stop {
  enum class Reason {
    kSyscall,
    kForeignSyscall,  // By the 32-bit convention.
    kFault,
    kInterrupted,  // Also happens without cause.
    kDied,         // Killed by `Context::kill` or by the host. It will never run again.
  };

  // A CPU exception that paging did not resolve, named as Linux would name it.
  struct Fault {
    int32_t signal;
    int32_t code;
    Address address;
    uint64_t trap_number;
    uint64_t error_code;
  };

  Reason reason;
  int32_t syscall_number = 0;
  Fault fault{};
  bool took_shortcut = false;  // For a syscall. See Platform::Shortcut.
};

// Which of a syscall's six arguments point to memory that the sentry is likely to read. One bit
// each.
struct CallInputs {
  uint8_t small = 0;  // A string or a structure.
  uint8_t sized = 0;  // As many bytes as the next argument says.
};
using InputTable = std::array<CallInputs, 512>;

// A guest's bytes. Both calls obey the pages' protection, and return how many bytes were copied
// before the first fault.
class GuestBytes {
 public:
  virtual ~GuestBytes() = default;

  virtual size_t read(Address from, MutableBytes into) = 0;
  virtual size_t write(Address to, Bytes from) = 0;
};

// Carries small buffers along with a thread's syscalls, where that is cheaper than reaching into
// its address space. For the thread that runs the context.
class Courier {
 public:
  virtual ~Courier() = default;

  virtual void expect(const InputTable& table) = 0;
  // The bytes as they were when the last syscall began, if all of them came with it.
  virtual bool fetch(Address from, MutableBytes into) = 0;
  // If there is room, the bytes will be there before the thread runs guest code again. They are
  // dropped without a word if that faults.
  virtual bool send(Address to, Bytes from) = 0;
  // Lets `range` be used directly: if any of it is on its way, writes all that is to `memory` now.
  virtual void settle(GuestBytes& memory, Range range) = 0;
  // Makes `fetch` fail until the next syscall.
  virtual void forget_inputs() = 0;
};

// One guest thread. Only `interrupt`, `kill` and `cpu_time` may be called while it runs.
class Context {
 public:
  virtual ~Context() = default;

  // Slow. Runs the guest from `registers`, and leaves there the state in which it stopped.
  virtual Stop run(Registers& registers) = 0;
  // Makes the current or the next `run` return soon, unless the guest has sabotaged itself.
  virtual void interrupt() = 0;
  // Needs no cooperation from the guest.
  virtual void kill() = 0;

  virtual void save_fp(FpState& state) = 0;
  // `state` is loadable. A new context has the initial state.
  virtual void load_fp(const FpState& state) = 0;

  virtual CpuTime cpu_time() = 0;
  // Null if it has none.
  virtual Courier* courier() { return nullptr; }
  // After a syscall. Readies it to be another thread of the same address space, with no CPU time
  // and any FP state. False if a new context would do as well.
  virtual bool renew() { return false; }
};

// Changes to an address space. A range is one or more whole pages of the guest range, and
// `protection` is made of PROT_READ, PROT_WRITE and PROT_EXEC.
struct Map {
  Range range;
  uint32_t protection = 0;
  bool shared = false;
  SharedFd file;  // Null for private zero pages. The platform may hold it while it is mapped.
  uint64_t offset = 0;
  bool populate = false;  // A hint that every page is about to be touched.
  bool sparse = false;  // Most pages never will be, so the host need not be able to hold them all.
};
struct Unmap {
  Range range;
};
struct Protect {
  Range range;
  uint32_t protection;
};
// Moves the pages of `from`, which were made by one Map or are alike in every way, to `to`. That is
// either `from` made longer or a range apart from it, and continues the mapping if it is longer.
struct Move {
  Range from;
  Range to;
  bool keep_source = false;  // Leaves `from` mapped, with no pages.
};
// Brings pages in as a touch would. EFAULT where a touch would raise SIGBUS.
struct Populate {
  Range range;
  bool for_writing;
};
// Drops private pages, so that the next touch sees zeros or the file again.
struct Discard {
  Range range;
};
// Keeps pages in memory: all of them now, or each once it is touched. A fork does not inherit it.
struct Pin {
  enum class When { kNow, kOnTouch, kNever };
  Range range;
  When when;
};
using Change = std::variant<Map, Unmap, Protect, Move, Populate, Discard, Pin>;

// A guest's memory. Paging and copy-on-write happen behind this interface. Any thread may call.
class AddressSpace : public GuestBytes {
 public:
  // Slow. If a lone change fails, its range is as it was, or for a Map or Move perhaps empty. If
  // one of several fails, the address space is dead, and so are its contexts.
  virtual Result<void> apply(std::span<const Change> changes) = 0;
  // Slow. A copy with no contexts, whose private pages are copied on write.
  virtual Result<std::unique_ptr<AddressSpace>> fork() = 0;
  // Slow. The address space must outlive the context.
  virtual Result<std::unique_ptr<Context>> create_context() = 0;

  // Slow. Atomic with respect to the guest. The word is aligned, mapped and writable.
  virtual Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) = 0;

  // Slow. Sets each byte of `pages` to 1 or 0, as its page from `start` on is in memory or not.
  virtual Result<void> residency(Address start, MutableBytes pages) = 0;
  // Slow. The most memory that has been resident at once, in bytes, as far as the guest lets on.
  virtual Result<uint64_t> peak_resident_size() = 0;
  // Slow. The size of its private pages, each divided among the forks that still share it. A
  // platform whose address spaces are host processes leaves that to the launcher.
  virtual Result<uint64_t> private_size() { return Errno{EOPNOTSUPP}; }
  // The host's id of a process that holds this address space and no other, or 0.
  [[nodiscard]] virtual int32_t host_process() const { return 0; }
};

class Platform {
 public:
  // A way for guest code to make a syscall with no trap: to run `prologue`, which may be anywhere
  // and changes only rcx and r11, to put the address of a syscall instruction in rcx, and to jump
  // to `entry`. That has the effect of jumping to the instruction. No stop shows the thread past
  // `entry`.
  struct Shortcut {
    Bytes prologue;
    Address entry;  // Null if there is no such way.
  };

  struct Layout {
    Range guest;  // What the guest may map.
    Range vdso;   // An ELF image outside `guest`, readable in every address space. May be empty.
    FpLayout fp;
    uint64_t hwcap;  // The CPU's features, as the auxiliary vector gives them.
    uint64_t hwcap2;
    Shortcut shortcut{};
  };

  // How often code has left the VM, if there is one, and how often that was for a page.
  struct Exits {
    uint64_t all = 0;
    uint64_t faults = 0;
  };

  virtual ~Platform() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  // Slow. The guest range is empty, and nothing in it has been used before.
  virtual Result<std::unique_ptr<AddressSpace>> create_address_space() = 0;
  // Slow. Makes every running guest thread pass a memory barrier.
  virtual Result<void> memory_barrier() = 0;
  // Slow.
  virtual Result<Exits> count_exits() { return Exits{}; }
};

// Lets one thread sleep until another wakes it.
class Parker {
 public:
  virtual ~Parker() = default;

  // Slow. Returns once `wake` has been called since the last return, or at the monotonic
  // `deadline`.
  virtual void park(Duration deadline) = 0;
  virtual void wake() = 0;
};

// The rest of the outside world, apart from descriptors (platform/base/host_io.h).
class Host {
 public:
  enum class Clock { kRealtime, kMonotonic, kMonotonicRaw, kBoottime };

  // Waits for every body given to `start_thread` to return.
  virtual ~Host() = default;

  // Agrees with what the guest reads through the vDSO.
  virtual Duration now(Clock clock) = 0;
  virtual void fill_random(MutableBytes bytes) = 0;
  virtual Result<void> start_thread(std::function<void()> body) = 0;
  virtual void yield() = 0;
  // The caller has just given up the kernel lock, or is about to take it again. A host that
  // schedules threads itself may let others run first.
  virtual void offer_turn() {}
  virtual std::unique_ptr<Parker> create_parker() = 0;
  virtual std::unique_ptr<Reactor> create_reactor() = 0;
};

}  // namespace cordon::platform
