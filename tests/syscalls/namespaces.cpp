#include "tests/syscalls/namespaces.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

namespace cordon::conformance {
namespace {

bool try_to_enter(int kinds) {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  return sys(SYS_unshare, CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", "0 " + user + " 1") &&
         write_setting("/proc/self/gid_map", "0 " + group + " 1") &&
         sys(SYS_unshare, kinds | CLONE_NEWUTS) == 0 &&
         ((kinds & CLONE_NEWNS) == 0 ||
          sys(SYS_mount, nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
}

}  // namespace

bool write_setting(const std::string& path, const std::string& text) {
  const long fd = sys(SYS_open, path, O_WRONLY);
  if (fd < 0) return false;
  const bool written = sys(SYS_write, fd, text, text.size()) > 0;
  close(fd);
  return written;
}

bool raise_loopback() {
  const int fd = must(sys(SYS_socket, AF_INET, SOCK_DGRAM, 0));
  ifreq request{};
  strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP;
  const bool raised = sys(SYS_ioctl, fd, SIOCSIFFLAGS, &request) == 0;
  close(fd);
  return raised;
}

void enter_namespaces(int kinds) {
  // A child tries first. Some hosts grant a namespace but no rights in it, and there is no way
  // back.
  const bool is_allowed = status_of([&] { _exit(try_to_enter(kinds) ? 0 : 1); }) == 0;
  need(is_allowed || read_file("/proc/sys/kernel/osrelease").find("-cordon") != std::string::npos,
       "user namespaces");
  must(try_to_enter(kinds) ? 0 : -EPERM);
}

}  // namespace cordon::conformance
