// `spec` and `features`.
#include <fcntl.h>
#include <unistd.h>

#include <cctype>

#include "platform/base/host_io.h"
#include "tools/cordon/oci/config/mount_options.h"
#include "tools/cordon/oci/runtime/context.h"
#include "tools/cordon/sandbox/capability_names.h"
#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kStarter = R"({
  "ociVersion": "",
  "process": {
    "terminal": true,
    "user": {"uid": 0, "gid": 0},
    "args": ["sh"],
    "env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "TERM=xterm"],
    "cwd": "/",
    "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 1024, "hard": 1024}],
    "noNewPrivileges": true
  },
  "root": {"path": "rootfs", "readonly": true},
  "hostname": "cordon",
  "mounts": [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]},
    {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
     "options": ["nosuid", "noexec", "newinstance", "ptmxmode=0666"]},
    {"destination": "/dev/shm", "type": "tmpfs", "source": "shm",
     "options": ["nosuid", "noexec", "nodev", "mode=1777", "size=64m"]},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs",
     "options": ["nosuid", "noexec", "nodev", "ro"]},
    {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup",
     "options": ["nosuid", "noexec", "nodev", "ro"]}
  ]
})";

Json only_root_as(uint32_t id) {
  return Json::array().push(Json::object()
                                .set("containerID", Json::number(0))
                                .set("hostID", Json::number(id))
                                .set("size", Json::number(1)));
}

// It hides as much as another runtime would need to, in case the bundle goes to one.
Json starter(bool is_rootless) {
  Json config = Json::literal(kStarter).set("ociVersion", kSpecVersion);
  for (const char* set : {"bounding", "effective", "permitted"}) {
    config.set_within({"process", "capabilities", set},
                      Words{"CAP_AUDIT_WRITE", "CAP_KILL", "CAP_NET_BIND_SERVICE"});
  }
  Json namespaces = Json::array();
  for (const char* type : {"pid", "network", "ipc", "uts", "mount"})
    namespaces.push(Json::object().set("type", type));
  if (is_rootless) {
    namespaces.push(Json::object().set("type", "user"));
    config.set_within({"linux", "uidMappings"}, only_root_as(geteuid()));
    config.set_within({"linux", "gidMappings"}, only_root_as(getegid()));
  }
  return config.set_within({"linux", "namespaces"}, namespaces)
      .set_within({"linux", "maskedPaths"},
                  Words{"/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/scsi", "/proc/timer_list",
                        "/sys/firmware"})
      .set_within({"linux", "readonlyPaths"},
                  Words{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"});
}

Words capability_words() {
  Words words;
  for (const std::string_view name : sandbox::capability_names()) {
    std::string& word = words.emplace_back("CAP_");
    for (const char letter : name) word += static_cast<char>(std::toupper(letter));
  }
  return words;
}

}  // namespace

Outcome<int> run(Context& /*context*/, const Spec& command) {
  const std::string path = join_path(command.bundle, "config.json");
  const std::string text = starter(command.is_rootless).page();
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid())
    return errno == EEXIST ? Failure{path + " exists; remove it first"}
                           : failure("cannot make " + path, Errno::last());
  const Result<size_t> written = host::write(file.get(), text_bytes(text));
  if (written.value_or(0) == text.size()) return 0;
  unlink(path.c_str());
  return failure("cannot write " + path, written.ok() ? Errno{ENOSPC} : written.error());
}

Outcome<int> run(Context& /*context*/, const Features& /*command*/) {
  Json features = Json::object()
                      .set("ociVersionMin", "1.0.0")
                      .set("ociVersionMax", kSpecVersion)
                      .set("hooks", Words{"prestart", "createRuntime", "createContainer",
                                          "startContainer", "poststart", "poststop"})
                      .set("mountOptions", MountOptions::known_words())
                      .set_within({"linux", "namespaces"},
                                  Words{"cgroup", "ipc", "mount", "network", "pid", "user", "uts"})
                      .set_within({"linux", "capabilities"}, capability_words());
  for (const char* name : {"v1", "v2", "systemd", "systemdUser"})
    features.set_within({"linux", "cgroup", name}, Json::truth(true));
  for (const char* name : {"seccomp", "apparmor", "selinux", "intelRdt"})
    features.set_within({"linux", name, "enabled"}, Json::truth(false));
  return print(
      features.set_within({"linux", "mountExtensions", "idmap", "enabled"}, Json::truth(false))
          .page());
}

}  // namespace cordon::oci
