#include "tools/cordon/replay/conditions.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <linux/capability.h>

#include "tools/fuzz/program/guest.h"

namespace cordon::replay {

uint64_t compared_capabilities() {
  uint64_t set = 0;
  for (const int capability :
       {CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER, CAP_KILL, CAP_SETGID,
        CAP_SETUID, CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_SYS_CHROOT}) {
    set |= uint64_t{1} << capability;
  }
  return set;
}

std::vector<control::ResourceLimit> compared_limits() {
  std::vector<control::ResourceLimit> limits;
  const auto add = [&](__rlimit_resource resource, uint64_t wanted) {
    rlimit own{};
    getrlimit(resource, &own);
    const uint64_t value = std::min<uint64_t>(wanted, own.rlim_max);
    limits.push_back({resource, value, value});
  };
  add(RLIMIT_CPU, kTimeLimitSeconds);
  add(RLIMIT_FSIZE, 4 * kMiB);
  add(RLIMIT_STACK, 8 * kMiB);
  add(RLIMIT_CORE, 1);  // With 0, Linux would still start the host's handler of core dumps.
  add(RLIMIT_NPROC, program::kMaxTasks + 2);  // With the director and the jail's keeper.
  add(RLIMIT_NOFILE, 256);
  add(RLIMIT_MEMLOCK, 64 * kKiB);
  add(RLIMIT_SIGPENDING, 256);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_RSS}) add(resource, 64 * kMiB);
  for (const auto resource : {RLIMIT_LOCKS, RLIMIT_RTTIME}) add(resource, RLIM_INFINITY);
  for (const auto resource : {RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_RTPRIO}) add(resource, 0);
  return limits;
}

Outcome<Pipe> Pipe::create(int flags) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), flags | O_CLOEXEC) != 0) {
    return failure("cannot make a pipe", Errno::last());
  }
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

}  // namespace cordon::replay
