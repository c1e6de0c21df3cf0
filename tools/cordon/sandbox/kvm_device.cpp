#include "tools/cordon/sandbox/kvm_device.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <linux/kvm.h>

#include <cstdio>
#include <memory>

#include <fmt/core.h>

namespace cordon::sandbox {
namespace {

constexpr const char* kPath = "/dev/kvm";

constexpr std::string_view kCureForAbsence =
    "switch on VT-x or AMD-V in the firmware, and run `sudo modprobe kvm_intel` or `kvm_amd`; in a "
    "VM, enable nested virtualization; give a container `--device /dev/kvm`";

Failure not_kvm() {
  return {
      "/dev/kvm is not the KVM device; replace it with `sudo mknod /dev/kvm c 10 232`, or give a "
      "container `--device /dev/kvm`"};
}

// A static binary has no NSS. usermod takes a number too.
std::string group_name(gid_t id) {
  const auto close = [](FILE* file) { fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(fopen("/etc/group", "re"));
  while (const group* entry = file ? fgetgrent(file.get()) : nullptr) {
    if (entry->gr_gid == id) return entry->gr_name;
  }
  return std::to_string(id);
}

std::string cure_for_denial() {
  if (struct statvfs mount{}; statvfs(kPath, &mount) == 0 && (mount.f_flag & ST_NODEV) != 0) {
    return "mount the file system that holds it without nodev";
  }
  struct stat device {};
  if (stat(kPath, &device) != 0) return "let this user search /dev";
  constexpr mode_t kForGroup = S_IRGRP | S_IWGRP;
  // Joining root's group would grant much more than this device.
  if (device.st_gid == 0 || (device.st_mode & kForGroup) != kForGroup) {
    return "give it to a group with `sudo groupadd -f kvm && sudo chgrp kvm /dev/kvm && sudo chmod "
           "g+rw /dev/kvm`, join that with `sudo usermod -aG kvm $USER`, and log in again";
  }
  const std::string name = group_name(device.st_gid);
  if (getegid() == device.st_gid || group_member(device.st_gid) != 0) {
    return fmt::format(
        "this user is in its group, {}, so look for an ACL or an AppArmor or SELinux rule", name);
  }
  return fmt::format("join its group, {0}, with `sudo usermod -aG {0} $USER`, and log in again",
                     name);
}

Failure explain(Errno error) {
  if (error == ENOENT) return {fmt::format("there is no /dev/kvm; {}", kCureForAbsence)};
  if (error.code == ENODEV || error.code == ENXIO) {
    return {fmt::format("/dev/kvm has no driver; {}", kCureForAbsence)};
  }
  if (error == EISDIR) return not_kvm();
  Failure denied = failure("cannot open /dev/kvm", error);
  if (error == EACCES) denied.message += "; " + cure_for_denial();
  if (error == EPERM) {
    denied.message +=
        "; give a container `--device /dev/kvm`, or a service `DeviceAllow=/dev/kvm rw`";
  }
  return denied;
}

}  // namespace

Outcome<UniqueFd> open_kvm_device() {
  // Whatever else may be there must neither block nor become the controlling terminal.
  UniqueFd device(open(kPath, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!device.valid()) return explain(Errno::last());
  const int version = ioctl(device.get(), KVM_GET_API_VERSION, 0);
  if (version == KVM_API_VERSION) return device;
  if (version >= 0) {
    return Failure{
        fmt::format("/dev/kvm has version {} of the KVM API, not {}; use the KVM of "
                    "Linux 5.15 or later",
                    version, KVM_API_VERSION)};
  }
  const Errno error = Errno::last();
  if (error != EPERM && error != EACCES) return not_kvm();
  return Failure{failure("cannot use /dev/kvm", error).message +
                 "; a seccomp, AppArmor or SELinux profile must allow its ioctls"};
}

}  // namespace cordon::sandbox
