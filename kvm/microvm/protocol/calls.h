// Everything that code inside the microVM can ask of its monitor. Freestanding code may use this.
//
// A call is a `syscall` instruction with its number in rax and its arguments in rdi, rsi, rdx, r10,
// r8 and r9; or a jump to Boot::shortcut that stands for one. It returns in rax a value that is not
// negative, or an errno negated, and changes only rcx and r11 besides. All 64 bits of an argument
// count, so extend a `Handle` with its sign.
//
// Any call may fail with EBADF for a handle that is not open or of another kind, with EFAULT for
// memory that the caller could not itself use that way, and with EINVAL for a value that is unknown
// or past a limit. One that moves a buffer fails with ENOMEM if those of all the calls in progress
// would come to more than kMaxBuffered. None is ever interrupted. A deadline is in nanoseconds of
// the monotonic clock.
#pragma once

#include <cstdint>

namespace cordon::microvm {

// Numbers from here up to kEndOfCallRange are the monitor's. Those that it lacks give ENOSYS.
inline constexpr uint32_t kFirstCall = 0x10000;
inline constexpr uint32_t kEndOfCallRange = 0x20000;

enum class Call : uint32_t {
  // (status) Ends the sandbox. The status is at most 255.
  kExit = kFirstCall,
  // (const Registers*) Starts a thread in the caller's space, with the initial FP state. EAGAIN
  // past kMaxThreads.
  kStartThread,
  // (uint32_t* word or null) Ends this thread, and only then clears the word and wakes all who wait
  // on it. The sandbox ends with the last thread. The thread goes on if the word cannot be cleared,
  // or if another changes it meanwhile: EAGAIN.
  kEndThread,
  // (uint32_t* word, value, deadline) Sleeps until `kWake`. EAGAIN unless the word has that value;
  // ETIMEDOUT at the deadline. With a null word it only lets other threads run.
  kWait,
  // (uint32_t* word, count) Wakes up to `count` waiters, oldest first. Returns how many.
  kWake,
  // (Clock, context, Time*) The context matters only to Clock::kContext.
  kClock,
  // (buffer, size) Fills all of it.
  kRandom,
  // (handle) Calls that are using the object keep it until they return, and a context keeps its
  // space. A file is no longer watched.
  kClose,

  // (space or kNoHandle) Returns a fork of that space, or an empty one. EAGAIN past kMaxSpaces.
  kCreateSpace,
  // (space or kOwnSpace, const Change*, count) As AddressSpace::apply. If any change is malformed,
  // none is made. The caller's own space allows only kMap of private zero pages, kUnmap, kProtect,
  // kPopulate and kDiscard, and never kExecutable: EPERM.
  kChange,
  // (space, Direction, address in it, buffer, size) Returns how many bytes were copied before the
  // first fault in that space.
  kCopy,
  // (space, address in it, expected, desired) Returns 1 if it changed the 32-bit word, or else 0.
  kCompareExchange,
  // (space, address in it, uint8_t* pages, count, Gauge) Says of `count` pages, which may be none,
  // whether each is resident. Returns the gauge's reading.
  kMeasure,
  // () Makes every running guest thread pass a memory barrier.
  kBarrier,

  // (space) Returns a context. EAGAIN past kMaxContexts.
  kCreateContext,
  // (context, Run*, const FpState* or null, Cargo* or null) Loads the FP state and stores the
  // cargo's outputs, if any, and runs guest code until it stops. For a syscall, it then loads the
  // inputs that the cargo expects. EBUSY while another thread is in `kRun` or `kSaveFp` for this
  // context.
  kRun,
  // (context, Interruption)
  kInterrupt,
  // (context, FpState*) EBUSY as for `kRun`.
  kSaveFp,

  // (file, buffer, size, offset or kAtPosition) Returns how many bytes it read.
  kRead,
  // (file, buffer, size, offset or kAtPosition or kAtEnd) Returns how many bytes it wrote.
  kWrite,
  // (file, const Packet*) Sends one packet on a socket. Returns its size.
  kSend,
  // (file, Packet*) Receives one, and sets `handle_count`, `handles` and `losses`. Returns its
  // size, which is 0 once the peer has gone.
  kReceive,
  // (file, offset, Origin) Returns the new position.
  kSeek,
  // (file, Status*)
  kStatus,
  // (file, Allocation, offset, size)
  kAllocate,
  // (file) Writes it to its storage.
  kSync,
  // (size) Returns a nameless file of zeros.
  kCreateMemoryFile,
  // (file, events, deadline) Returns those of the events that hold, or 0 at the deadline. kFailed
  // and kHungUp are reported unasked.
  kPoll,
  // (file, events, token) Has `kWaitEvents` report these events, once if they hold now and then
  // each time that they come about. Replaces the file's last watch; no events ends it. Makes the
  // file non-blocking. EPERM for a file that is always ready. The token is at most kMaxToken.
  kWatch,
  // (Event*, capacity, deadline, uint32_t* word, value) Returns how many events it stored. Waits
  // for one only while the word has that value, and until the deadline or a `kWake` of the word.
  // May return 0 without cause. EBUSY while another thread is in this call.
  kWaitEvents,
};

inline constexpr uint32_t kCallCount = static_cast<uint32_t>(Call::kWaitEvents) - kFirstCall + 1;
static_assert(kCallCount <= 30, "the monitor must stay small enough to audit");

// Names a file, an address space or a context. It is the monitor's own number, from 0 up to
// kMaxHandles, and may be issued again once it is closed. EMFILE when there is none left.
using Handle = int32_t;
inline constexpr Handle kNoHandle = -1;
inline constexpr Handle kOwnSpace = -2;

inline constexpr int64_t kNoDeadline = INT64_MAX;
inline constexpr int64_t kAtPosition = -1;  // The file's own, which moves past the bytes.
inline constexpr int64_t kAtEnd = -2;       // The same, after a seek to the end in the same step.

inline constexpr uint32_t kMaxHandles = 1 << 20;
// Each takes two of the 65,530 mappings that the host allows the monitor.
inline constexpr uint32_t kMaxThreads = 1 << 13;
inline constexpr uint32_t kMaxSpaces = 1 << 15;
inline constexpr uint32_t kMaxContexts = 1 << 15;
inline constexpr uint32_t kMaxTransfer = 1 << 20;  // The size of any buffer or packet.
inline constexpr uint32_t kMaxBuffered = 1 << 30;
inline constexpr uint32_t kMaxChanges = 256;
inline constexpr uint32_t kMaxPacketHandles = 16;
inline constexpr uint32_t kMaxEvents = 128;
inline constexpr uint64_t kMaxToken = INT64_MAX;

}  // namespace cordon::microvm
