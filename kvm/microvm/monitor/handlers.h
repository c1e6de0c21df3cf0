// One function for each call in protocol/calls.h, which says what it does.
//
// The type of a parameter says what `dispatch` has checked before the handler is entered:
//
//   SharedFd, SpaceRef, ContextRef   an open handle of that kind
//   an enum                          one of its values
//   AtMost<N>, uint32_t              no more than that
//   Duration                         a deadline that is not negative
//   Word                             an aligned address
//   Address, int64_t, uint64_t       nothing
#pragma once

#include "kvm/microvm/monitor/machine.h"

namespace cordon::microvm {

template <uint64_t kLimit>
struct AtMost {
  static constexpr uint64_t kMost = kLimit;
  uint64_t value;
};
using Size = AtMost<kMaxTransfer>;
using FileSize = AtMost<INT64_MAX>;

struct Word {
  Address address;
};

Result<uint64_t> dispatch(Thread& caller, Call call, const std::array<uint64_t, 6>& arguments);

namespace handlers {

// thread_handlers.cpp
Result<void> exit(Thread& caller, AtMost<255> status);
Result<void> start_thread(Thread& caller, Address registers);
Result<void> end_thread(Thread& caller, Word word);
Result<void> wait(Thread& caller, Word word, uint32_t value, Duration deadline);
Result<size_t> wake(Thread& caller, Word word, uint64_t count);
Result<void> clock(Thread& caller, Clock clock, int64_t context, Address time);
Result<void> random(Thread& caller, Address buffer, Size size);
Result<void> close(Thread& caller, int64_t handle);

// space_handlers.cpp
Result<Handle> create_space(Thread& caller, int64_t parent);
Result<void> change(Thread& caller, int64_t space, Address changes, AtMost<kMaxChanges> count);
Result<size_t> copy(Thread& caller, const SpaceRef& space, Direction direction, Address start,
                    Address buffer, Size size);
Result<bool> compare_exchange(Thread& caller, const SpaceRef& space, Word word, uint32_t expected,
                              uint32_t desired);
Result<uint64_t> measure(Thread& caller, const SpaceRef& space, Address start, Address pages,
                         Size count, Gauge gauge);
Result<void> barrier(Thread& caller);

// context_handlers.cpp
Result<Handle> create_context(Thread& caller, const SpaceRef& space);
Result<void> run(Thread& caller, const ContextRef& context, Address state, Address fp,
                 Address cargo);
Result<void> interrupt(Thread& caller, const ContextRef& context, Interruption interruption);
Result<void> save_fp(Thread& caller, const ContextRef& context, Address fp);

// file_handlers.cpp
Result<size_t> read(Thread& caller, const SharedFd& file, Address buffer, Size size,
                    int64_t offset);
Result<size_t> write(Thread& caller, const SharedFd& file, Address buffer, Size size,
                     int64_t offset);
Result<uint64_t> seek(Thread& caller, const SharedFd& file, int64_t offset, Origin origin);
Result<void> status(Thread& caller, const SharedFd& file, Address status);
Result<void> allocate(Thread& caller, const SharedFd& file, Allocation allocation, FileSize offset,
                      FileSize size);
Result<void> sync(Thread& caller, const SharedFd& file);
Result<Handle> create_memory_file(Thread& caller, FileSize size);

// packet_handlers.cpp
Result<size_t> send(Thread& caller, const SharedFd& socket, Address description);
Result<size_t> receive(Thread& caller, const SharedFd& socket, Address description);

// event_handlers.cpp
Result<uint64_t> poll(Thread& caller, const SharedFd& file, uint64_t events, Duration deadline);
Result<void> watch(Thread& caller, const SharedFd& file, uint64_t events, AtMost<kMaxToken> token);
Result<size_t> wait_events(Thread& caller, Address events, AtMost<kMaxEvents> capacity,
                           Duration deadline, Word word, uint32_t value);

}  // namespace handlers
}  // namespace cordon::microvm
