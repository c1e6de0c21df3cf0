#include "sentry/kernel/limits.h"

#include "platform/base/arithmetic.h"

namespace cordon::sentry {

Limits default_limits() {
  Limits limits;
  limits[RLIMIT_STACK].soft = 8 * kMiB;
  limits[RLIMIT_CORE].soft = 0;
  limits[RLIMIT_NOFILE] = {1024, kMaxOpenFiles};
  limits[RLIMIT_MEMLOCK] = {8 * kMiB, 8 * kMiB};
  limits[RLIMIT_SIGPENDING] = {16384, 16384};
  limits[RLIMIT_MSGQUEUE] = {819200, 819200};
  limits[RLIMIT_NICE] = {0, 0};
  limits[RLIMIT_RTPRIO] = {0, 0};
  return limits;
}

}  // namespace cordon::sentry
