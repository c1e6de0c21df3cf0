// What poll, select, epoll and signalfd exchange with the guest.
#pragma once

#include <array>

#include "sentry/abi/types.h"

namespace cordon::sentry {

struct PollEntry {
  Fd fd;
  uint16_t wanted = 0;
  uint16_t returned = 0;
};
static_assert(sizeof(PollEntry) == 8);

// The last argument of pselect6.
struct SignalMaskArgument {
  Address mask;
  uint64_t size = 0;
};
static_assert(sizeof(SignalMaskArgument) == 16);

// The guest's 64 bits of data are not aligned on x86-64.
struct EpollEvent {
  uint32_t events = 0;
  std::array<uint32_t, 2> data{};
};
static_assert(sizeof(EpollEvent) == 12);

struct SignalfdRecord {
  int32_t number = 0;
  int32_t error = 0;
  int32_t code = 0;
  int32_t pid = 0;
  uint32_t uid = 0;
  int32_t fd = 0;
  int32_t timer = 0;
  int32_t band = 0;
  uint32_t overruns = 0;
  uint32_t trap = 0;
  int32_t status = 0;
  int32_t integer = 0;
  uint64_t pointer = 0;
  int64_t user_ticks = 0;
  int64_t system_ticks = 0;
  Address address;
  uint32_t address_lsb = 0;
  int32_t syscall = 0;
  Address call_address;
  uint32_t architecture = 0;
  std::array<uint32_t, 7> padding{};
};
static_assert(sizeof(SignalfdRecord) == 128);

}  // namespace cordon::sentry
