// What the monitor's calls take and give. No struct has padding. Freestanding code may use this.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "kvm/microvm/protocol/calls.h"
#include "platform/base/address.h"
#include "platform/base/cpu_state.h"

namespace cordon::microvm {

// Each enum ends with its highest value, for the monitor to check against.

enum class Clock : uint32_t {
  kRealtime,
  kMonotonic,
  kMonotonicRaw,
  kBoottime,
  kContext,  // The CPU time that a context has used.
  kLast = kContext,
};

struct Time {
  int64_t nanoseconds;         // For a context, those spent in guest code.
  int64_t system_nanoseconds;  // For a context, those that the host spent on it.
};

// Bits of `Change::protection`.
inline constexpr uint32_t kReadable = 1 << 0;
inline constexpr uint32_t kWritable = 1 << 1;
inline constexpr uint32_t kExecutable = 1 << 2;

// One platform::Change. Ranges are whole pages of the guest range, and not empty. A field that its
// kind does not use must be zero.
struct Change {
  enum class Kind : uint32_t {
    kMap,       // protection, file, offset; kShared, kFromFile, kPopulated, kSparse
    kUnmap,     //
    kProtect,   // protection
    kMove,      // to; kKeepSource
    kPopulate,  // kForWriting
    kDiscard,   //
    kPin,       // kOnTouch
    kUnpin,     //
    kLast = kUnpin,
  };

  // Bits of `options`.
  static constexpr uint32_t kShared = 1 << 0;  // Only with kFromFile.
  static constexpr uint32_t kFromFile = 1 << 1;
  static constexpr uint32_t kPopulated = 1 << 2;
  static constexpr uint32_t kSparse = 1 << 3;
  static constexpr uint32_t kKeepSource = 1 << 4;
  static constexpr uint32_t kForWriting = 1 << 5;
  static constexpr uint32_t kOnTouch = 1 << 6;

  Kind kind;
  uint32_t options;
  Range range;
  uint32_t protection;
  Handle file;
  uint64_t offset;
  Range to;
};

enum class Direction : uint32_t { kFromSpace, kToSpace, kLast = kToSpace };

// The last two are the whole VM's, as in Platform::Exits.
enum class Gauge : uint32_t { kPeak, kPrivate, kExits, kFaults, kLast = kFaults };

// Why guest code stopped, as in platform::Stop.
struct Stop {
  enum class Reason : uint32_t {
    kSyscall,
    kForeignSyscall,
    kFault,
    kInterrupted,
    kDied,
    kShortcut
  };

  Reason reason;
  int32_t syscall_number;
  int32_t signal;
  int32_t code;
  Address address;
  uint64_t trap_number;
  uint64_t error_code;
};

// Of the registers' flags and selectors, only what ring 3 could set for itself is taken. A segment
// base that is not canonical gives EINVAL.
struct Run {
  Registers registers;  // In and out.
  Stop stop;            // Out.
};

enum class Interruption : uint32_t { kStop, kKill, kLast = kKill };

struct Buffer {
  Address start;
  uint64_t size;
};

struct Packet {
  // Bits of `losses`.
  static constexpr uint32_t kLostBytes = 1 << 0;
  static constexpr uint32_t kLostHandles = 1 << 1;

  std::array<Buffer, 2> parts;  // One after the other. Either may be empty.
  uint32_t handle_count;        // Going into `kReceive`, the most that are wanted.
  uint32_t losses;              // What there was no room to receive.
  std::array<Handle, kMaxPacketHandles> handles;  // Files only.
};

enum class Origin : uint32_t { kStart, kPosition, kEnd, kNextData, kNextHole, kLast = kNextHole };

struct Status {
  enum class Type : uint32_t { kOther, kRegular, kPipe, kSocket };
  struct Moment {
    int64_t seconds;
    int64_t nanoseconds;
  };

  Type type;
  uint32_t permissions;  // The usual twelve bits.
  uint64_t number;
  uint64_t links;
  uint64_t size;
  uint64_t blocks;         // Of 512 bytes.
  uint64_t bytes_waiting;  // To be read from a pipe or a socket.
  Moment accessed;
  Moment modified;
  Moment changed;
};

// What becomes of a range of a file.
enum class Allocation : uint32_t {
  kEndFile,  // The file gets `size` bytes. The offset is 0.
  kReserve,
  kReserveKeepingSize,
  kZero,
  kZeroKeepingSize,
  kUnshare,
  kUnshareKeepingSize,
  kPunchHole,
  kCollapse,
  kInsert,
  kLast = kInsert,
};

struct Event {
  // Bits of `events`, here and in `kPoll` and `kWatch`.
  static constexpr uint32_t kInput = 1 << 0;
  static constexpr uint32_t kOutput = 1 << 1;
  static constexpr uint32_t kUrgent = 1 << 2;
  static constexpr uint32_t kFailed = 1 << 3;
  static constexpr uint32_t kHungUp = 1 << 4;
  static constexpr uint32_t kInputEnded = 1 << 5;

  uint64_t token;
  uint64_t events;
};

template <class T, size_t kSize>
inline constexpr bool kIsPacked = std::has_unique_object_representations_v<T> && sizeof(T) == kSize;
static_assert(kIsPacked<Time, 16> && kIsPacked<Change, 56> && kIsPacked<Run, 208> &&
              kIsPacked<Packet, 104> && kIsPacked<Status, 96> && kIsPacked<Event, 16>);

}  // namespace cordon::microvm
