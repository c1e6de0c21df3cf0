#include "tools/cordon/cli/heritage.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "sentry/kernel/limits.h"

namespace cordon::cli {

Heritage Heritage::current() {
  Heritage heritage{.umask = ::umask(0)};
  ::umask(heritage.umask);
  for (const auto resource :
       {RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    const uint64_t most = resource == RLIMIT_NOFILE ? sentry::kMaxOpenFiles : sentry::kUnlimited;
    heritage.limits.push_back(
        {resource, std::min(limit.rlim_cur, most), std::min(limit.rlim_max, most)});
  }
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
      heritage.ignored_signals |= uint64_t{1} << (signal - 1);
    }
  }
  return heritage;
}

void Heritage::pass_to(control::Command& command) const {
  command.limits = limits;
  command.umask = umask;
  command.ignored_signals = ignored_signals;
}

}  // namespace cordon::cli
