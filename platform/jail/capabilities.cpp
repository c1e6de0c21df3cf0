#include "platform/jail/capabilities.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/capability.h>

#include <array>

namespace cordon::jail {
namespace {

using Halves = std::array<__user_cap_data_struct, 2>;

constexpr uint64_t bit(int capability) { return uint64_t{1} << capability; }

// What a Cell uses, for namespaces and mounts, and for the bounding set.
constexpr uint64_t kNeededAfterExec = bit(CAP_SYS_ADMIN) | bit(CAP_SETPCAP);

Result<uint64_t> permitted() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  Halves halves{};
  if (syscall(SYS_capget, &header, halves.data()) != 0) return Errno::last();
  return uint64_t{halves[1].permitted} << 32 | halves[0].permitted;
}

Result<void> set(uint64_t held, uint64_t inheritable) {
  const auto half = [&](int shift) {
    const auto bits = static_cast<uint32_t>(held >> shift);
    return __user_cap_data_struct{bits, bits, static_cast<uint32_t>(inheritable >> shift)};
  };
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const Halves halves{half(0), half(32)};
  if (syscall(SYS_capset, &header, halves.data()) != 0) return Errno::last();
  return {};
}

}  // namespace

Result<void> keep_capabilities_across_exec() {
  TRY(set(TRY(permitted()), kNeededAfterExec));
  for (int capability = 0; capability < 64; ++capability) {
    if ((kNeededAfterExec & bit(capability)) != 0 &&
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) != 0) {
      return Errno::last();
    }
  }
  return {};
}

Result<void> drop_capabilities(uint64_t kept) {
  const uint64_t held = TRY(permitted());
  // Only CAP_SETPCAP can shrink the bounding set. Without it, no_new_privs makes that set moot.
  for (int capability = 0; (held & bit(CAP_SETPCAP)) != 0; ++capability) {
    if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0) continue;
    if (errno == EINVAL) break;  // Past the last that this host has.
    return Errno::last();
  }
  // Emptying the inheritable set empties the ambient one.
  return set(held & kept, 0);
}

}  // namespace cordon::jail
