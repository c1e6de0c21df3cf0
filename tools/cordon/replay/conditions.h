// What is the same on both sides of a comparison.
#pragma once

#include "platform/base/duration.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "sentry/control/protocol.h"

namespace cordon::replay {

inline constexpr int kTimeLimitSeconds = 30;
inline constexpr std::string_view kOutOfTime = "it did not end within 30 seconds";
inline constexpr std::string_view kHostName = "fuzz";
inline constexpr uint64_t kComparedDisk = 64 * kMiB;

// Those that root of a user namespace has in full, and that open no more of the host's kernel.
uint64_t compared_capabilities();
// Every limit, and none above the caller's own.
std::vector<control::ResourceLimit> compared_limits();

struct Pipe {
  static Outcome<Pipe> create(int flags);

  UniqueFd reader;
  UniqueFd writer;
};

}  // namespace cordon::replay
