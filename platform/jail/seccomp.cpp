#include "platform/jail/seccomp.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/seccomp.h>

#include <fmt/core.h>

namespace cordon::jail {

std::vector<sock_filter> Program::bind(std::initializer_list<uint32_t> values) const {
  CHECK(values.size() == placeholder_count);
  std::vector<sock_filter> bound(instructions.begin(), instructions.end());
  for (sock_filter& instruction : bound) {
    const uint32_t position = instruction.k - kFirstPlaceholder;
    if (instruction.code == (BPF_JMP | BPF_JEQ | BPF_K) && position < values.size()) {
      instruction.k = std::span(values)[position];
    }
  }
  return bound;
}

std::vector<Program::Entry> Program::entries() const {
  std::string_view rest = listing;
  const auto field = [&rest] {
    const std::string_view text = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(text.size() + 1);
    return text;
  };
  std::vector<Entry> all;
  while (!rest.empty()) all.push_back({field(), field(), field(), field()});
  return all;
}

Outcome<void> Program::install(std::initializer_list<uint32_t> values) const {
  std::vector<sock_filter> bound = bind(values);
  const sock_fprog program{static_cast<uint16_t>(bound.size()), bound.data()};
  constexpr unsigned kAllThreads = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kAllThreads, &program) != 0) {
    const Errno error = Errno::last();
    return failure(fmt::format("cannot install the {}'s seccomp filter", name), error);
  }
  return {};
}

}  // namespace cordon::jail
