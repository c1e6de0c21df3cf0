#include "tests/syscalls/network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tests/syscalls/namespaces.h"

namespace cordon::conformance {
namespace {

bool enter_user_namespace() {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  return sys(SYS_unshare, CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", user + " " + user + " 1") &&
         write_setting("/proc/self/gid_map", group + " " + group + " 1");
}

bool enter_network_namespace() {
  if (sys(SYS_unshare, CLONE_NEWNET) != 0 &&
      !(enter_user_namespace() && sys(SYS_unshare, CLONE_NEWNET) == 0)) {
    return false;
  }
  // This setting belongs to the new namespace. If /proc/sys is read-only, the ping tests skip.
  const std::string group = std::to_string(getegid());
  write_setting("/proc/sys/net/ipv4/ping_group_range", group + " " + group);
  return raise_loopback();
}

bool has_only_loopback() {
  if (!exists("/proc/net/dev")) return false;
  constexpr size_t kHeadings = 2;
  return split(read_file("/proc/net/dev"), '\n').size() == kHeadings + 1;
}

}  // namespace

bool enter_private_network() {
  // A child tries first. Some hosts grant a namespace but no rights in it, and there is no way
  // back.
  if (status_of([] { _exit(enter_network_namespace() ? 0 : 1); }) != 0) return has_only_loopback();
  const Capabilities before = capabilities();
  must(enter_network_namespace() ? 0 : -EPERM);
  must(set_capabilities(before));
  return true;
}

}  // namespace cordon::conformance
