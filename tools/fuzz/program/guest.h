// What a program may count on in the guest that runs it, in the fuzzer and in a real sandbox alike.
#pragma once

#include "platform/base/address.h"
#include "platform/base/arithmetic.h"
#include "sentry/describe/catalog.h"

namespace cordon::program {

inline constexpr size_t kMaxCalls = 256;
inline constexpr size_t kMaxVariables = 512;
inline constexpr size_t kMaxTasks = 16;  // With the first.

// A page of code. HANDLER only returns, and RESTORER calls rt_sigreturn.
inline constexpr Address kCode{0x1000'0000};
inline constexpr Address kHandler = kCode + 0x800;
inline constexpr Address kRestorer = kCode + 0x810;
// The rest are private zero pages. Programs know the first as SCRATCH, and nothing follows it.
inline constexpr Range kScratch{{0x2000'0000}, {0x2001'0000}};
inline constexpr Range kStacks{{0x3000'0000}, {0x3000'0000 + kMaxTasks * 64 * kKiB}};
inline constexpr Range kData{kStacks.end, kStacks.end + 4 * kMiB};  // For what calls point to,
inline constexpr Range kBuffers{kData.end, kData.end + 32 * kMiB};  // and for buffer(N).

// Whatever stack clone was given, the new task moves to its own.
constexpr Address stack_of(size_t task) {
  return kStacks.start + (task + 1) * (kStacks.size() / kMaxTasks);
}

// Each task handles this with HANDLER. It is sent to one that is still blocked when its next call
// is due.
inline constexpr int kImpatienceSignal = 64;
// The value of a variable whose call has not returned. It is no descriptor, pid or address.
inline constexpr uint64_t kUnset = -uint64_t{4095};

// What a program can do besides syscalls.
enum Action : int32_t {
  kTouch = 0x10000,  // touch(address) reads a byte, and gives it.
  kStore,            // store(address, value) writes 32 bits.
  kCompute,          // compute(milliseconds) uses CPU time.
  kInt80,            // int80() calls getpid by the 32-bit convention.
  kReturnTo,         // return_to(frame) calls rt_sigreturn with that for its stack.
  kOutside,          // outside(event, number) is not the guest's doing. Only the fuzzer can do it.
};

// The events of outside(), and what each does with its number.
enum class Event : uint8_t {
  kSignal,         // The launcher sends this signal to the command,
  kSignalAll,      // or to every process.
  kType,           // The user types this character.
  kResize,         // The window gets so many columns.
  kHangUp,         // The terminal goes.
  kFeed,           // So many bytes come on stdin. 0 ends it.
  kDrain,          // Stdout and the terminal are read. After 0, stdout's reader goes.
  kPause,          // The container is paused, and at once resumed.
  kListProcesses,  //
  kListChanges,    // With this limit.
  kLimitHeap,      // To so many bytes more than are in use.
  kLimitDisk,      // Likewise.
  kLackMemory,     // By so many KiB.
  kExec,           // A second command starts, in a second container if the number is odd.
  kEditHost,       // The host changes this one of its files.
  kEndGofer,       //
  kAddInterface,   // eth0 appears. Nobody answers on it.
  kAddGateway,  // A way out appears: by policy if the number is even, or else the host's network.
  kCall,        // A client comes through it to port 8000, by UDP if the number is odd.
  kDropFlow,    // The oldest flow ends, after a frame of this kind.
  kEndNetwork,  // The launcher waits for delivery. With 0, the gateway then goes.
  kCapture,     // Packets are recorded from now on.
  kWait,        // So many milliseconds pass.
};

// Linux's calls, and the actions above.
const describe::Catalog& catalog();

constexpr bool starts_task(int32_t number) {
  return number == 56 || number == 57 || number == 58 ||
         number == 435;  // clone, fork, vfork, clone3
}

}  // namespace cordon::program
