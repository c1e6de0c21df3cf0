#pragma once

#include <array>

#include "platform/platform.h"
#include "sentry/abi/time.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

struct CloneArguments {
  uint64_t flags;
  Address pidfd;
  Address child_tid;
  Address parent_tid;
  uint64_t exit_signal;
  Address stack;
  uint64_t stack_size;
  uint64_t tls;
  Address chosen_tids;
  uint64_t chosen_tid_count;
  uint64_t cgroup;
};
static_assert(sizeof(CloneArguments) == 88);

struct ResourceUsage {
  Timeval user;
  Timeval system;
  uint64_t peak_resident_kib = 0;
  std::array<uint64_t, 13> counters{};

  static ResourceUsage of(const platform::CpuTime& time) {
    return {Timeval::from(time.user), Timeval::from(time.system)};
  }
};
static_assert(sizeof(ResourceUsage) == 144);

struct ProcessTimes {
  int64_t user;
  int64_t system;
  int64_t children_user;
  int64_t children_system;
};

struct CapabilityHeader {
  uint32_t version;
  Pid pid;
};

// Half of each set.
struct CapabilityData {
  uint32_t effective;
  uint32_t permitted;
  uint32_t inheritable;
};

struct SystemName {
  using Field = std::array<char, 65>;
  Field system, node, release, version, machine, domain;
};
static_assert(sizeof(SystemName) == 390);

struct SystemInfo {
  int64_t uptime;
  std::array<uint64_t, 3> loads;
  uint64_t total_memory;
  uint64_t free_memory;
  uint64_t shared_memory;
  uint64_t buffer_memory;
  uint64_t total_swap;
  uint64_t free_swap;
  uint16_t tasks;
  std::array<uint16_t, 3> padding;
  uint64_t total_high;
  uint64_t free_high;
  uint32_t memory_unit;
  uint32_t end_padding;
};
static_assert(sizeof(SystemInfo) == 112);

struct SignalEvent {
  uint64_t value;
  int32_t signal;
  int32_t notify;
  Pid thread;
  std::array<int32_t, 11> padding;
};
static_assert(sizeof(SignalEvent) == 64);

struct SchedulingAttributes {
  static constexpr uint32_t kFirstSize = 48;
  static constexpr uint64_t kResetOnFork = 0x01;
  static constexpr uint64_t kKeepPolicy = 0x08;
  static constexpr uint64_t kKeepParameters = 0x10;

  uint32_t size;
  int32_t policy;
  uint64_t flags;
  int32_t nice;
  int32_t priority;
  std::array<uint64_t, 3> deadline;
  std::array<uint32_t, 2> utilization;
};
static_assert(sizeof(SchedulingAttributes) == 56);

// An element of futex_waitv's array.
struct FutexWaiter {
  uint64_t value;
  Address word;
  uint32_t flags;
  uint32_t reserved;
};

// Linux's timex.
struct ClockDiscipline {
  uint32_t modes;
  uint32_t padding;
  std::array<int64_t, 4> offset_and_errors;
  int64_t status;
  int64_t time_constant;
  int64_t precision;
  int64_t tolerance;
  Timeval time;
  int64_t tick;
  std::array<int64_t, 14> pulse;
};
static_assert(sizeof(ClockDiscipline) == 208);

}  // namespace cordon::sentry
