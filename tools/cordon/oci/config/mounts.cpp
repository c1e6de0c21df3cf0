#include "tools/cordon/oci/config/mounts.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include <fmt/core.h>

#include "tools/cordon/oci/config/mount_options.h"
#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

using control::KernelTree;
using control::Sharing;

// The sentry's own device of that number, if it has one.
std::optional<std::string> own_device(dev_t number) {
  const std::array<std::pair<dev_t, const char*>, 7> devices{{{makedev(1, 3), "null"},
                                                              {makedev(1, 5), "zero"},
                                                              {makedev(1, 7), "full"},
                                                              {makedev(1, 8), "random"},
                                                              {makedev(1, 9), "urandom"},
                                                              {makedev(5, 0), "tty"},
                                                              {makedev(5, 2), "ptmx"}}};
  for (const auto& [known, name] : devices) {
    if (known == number) return std::string("/dev/") + name;
  }
  return std::nullopt;
}

// Where they may not mount one of these, rootless engines bind the host's.
std::string type_meant_by_bind(const std::string& source, const std::string& target) {
  if (source != target) return "bind";
  return target == "/sys"             ? "sysfs"
         : target == "/sys/fs/cgroup" ? "cgroup"
         : target == "/proc"          ? "proc"
         : target == "/dev/mqueue"    ? "mqueue"
         : target == "/dev/pts"       ? "devpts"
                                      : "bind";
}

std::optional<KernelTree> kernel_tree(const std::string& type, const std::string& target) {
  if (type == "proc") return KernelTree::kProc;
  if (type == "sysfs") return KernelTree::kSys;
  if (type == "cgroup" || type == "cgroup2") return KernelTree::kCgroup;
  if (type == "devpts") return KernelTree::kDevpts;
  if (type == "tmpfs" && target == "/dev") return KernelTree::kDev;
  return std::nullopt;
}

class Reader {
 public:
  Reader(const Field& config, const std::string& bundle, bool is_in_pod)
      : config_(config), bundle_(bundle), is_in_pod_(is_in_pod) {}

  Files read() && {
    add_root();
    const std::vector<Field> listed = config_["mounts"].items();
    if (listed.size() > kMaxMounts)
      config_["mounts"].refuse(fmt::format("there are over {}", kMaxMounts));
    if (!config_.verdict().ok()) return {};
    const auto is_at = [&](const char* path) {
      return std::ranges::any_of(listed,
                                 [&](const Field& mount) { return target_of(mount) == path; });
    };
    lacks_devpts_ = !is_at("/dev/pts");
    if (!is_at("/dev")) add_kernel_tree({.path = "/dev"}, KernelTree::kDev);
    for (const Field& mount : listed) add_mount(mount);

    const Field settings = config_["linux"];
    for (const Field& device : settings["devices"].items()) add_device(device);
    for (const auto& [name, value] : settings["sysctl"].members()) add_setting(name, value);
    if (config_["domainname"].says_anything())
      add_setting("kernel.domainname", config_["domainname"]);
    add_covers(settings["readonlyPaths"], control::Cover::kReadOnly);
    add_covers(settings["maskedPaths"], control::Cover::kMask);
    return std::move(files_);
  }

 private:
  std::vector<control::Mount>& mounts() { return files_.container.mounts; }

  static std::string target_of(const Field& mount) {
    return normal_path("/" + mount["destination"].text());
  }

  void add_root() {
    const Field root = config_["root"];
    const std::string path = join_path(bundle_, root["path"].text());
    struct stat status {};
    if (!root["path"].says_anything()) return root["path"].refuse("it is missing");
    if (stat((path + "/").c_str(), &status) != 0)
      return root["path"].refuse(failure(path, Errno::last()).message);
    add_host_tree({.path = "/"}, {.path = path, .is_private = true, .allows_set_id = true},
                  root["readonly"].flag());
  }

  void add_host_tree(control::Mount mount, sandbox::HostPath source, bool read_only) {
    mount.source = control::HostTree{static_cast<uint32_t>(files_.container.exports.size()),
                                     read_only ? Sharing::kReadOnly : Sharing::kReadWrite};
    files_.container.exports.push_back(std::move(source));
    mounts().push_back(std::move(mount));
  }

  void add_mount(const Field& field) {
    for (const char* name : {"uidMappings", "gidMappings"})
      field[name].forbid("Cordon has no id-mapped mounts");
    const MountOptions options = MountOptions::read(field["options"]);
    const control::Mount mount{.path = target_of(field),
                               .read_only = options.read_only,
                               .no_setuid = options.no_setuid,
                               .no_execute = options.no_execute};
    if (mount.path == "/") return field["destination"].refuse("it is missing, or is the root");
    const std::string source = join_path(bundle_, field["source"].text());
    std::string type = field["type"].text();
    if (options.is_bind || type == "bind")
      type = type_meant_by_bind(normal_path(source), mount.path);

    if (type == "bind") return add_bind(mount, options, field["source"]);
    if (const auto tree = kernel_tree(type, mount.path)) return add_kernel_tree(mount, *tree);
    if (type == "tmpfs" || type == "mqueue") return add_tmpfs(mount, options);
    field["type"].refuse(
        fmt::format("Cordon cannot mount '{}'; mount it on the host, and bind that", type));
  }

  void add_kernel_tree(control::Mount mount, KernelTree tree) {
    mount.source = tree;
    mounts().push_back(std::move(mount));
    if (tree != KernelTree::kDev) return;
    if (lacks_devpts_) mounts().push_back({"/dev/pts", KernelTree::kDevpts});
    // The first terminal is the command's.
    if (config_["process"]["terminal"].flag())
      mounts().push_back({"/dev/console", control::Symlink{"pts/0"}});
  }

  void add_tmpfs(control::Mount mount, const MountOptions& options) {
    mount.source = control::Tmpfs{{options.mode.value_or(01777), options.uid, options.gid},
                                  options.size.value_or(default_tmpfs_size()),
                                  options.copies_up};
    if (is_in_pod_ && mount.path == "/dev/shm") mount.shared_as = "shm";
    if (!options.mode) files_.inherit_mode.insert(mounts().size());
    mounts().push_back(std::move(mount));
  }

  void add_bind(control::Mount mount, const MountOptions& options, const Field& source) {
    const std::string path = join_path(bundle_, source.text());
    struct stat status {};
    if (!source.says_anything()) return source.refuse("it is missing");
    if (mount.path == "/dev")
      return source.refuse("a sandbox has its own /dev, and none of the host's devices");
    if (stat(path.c_str(), &status) != 0)
      return source.refuse(failure(path, Errno::last()).message);
    if (const auto device = S_ISCHR(status.st_mode) ? own_device(status.st_rdev) : std::nullopt) {
      if (*device != mount.path) mounts().push_back({mount.path, control::Bind{*device}});
      return;
    }
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
      return source.refuse(path +
                           " is a socket, a FIFO or a device, which would lead out of the sandbox");
    }
    add_host_tree(std::move(mount), {.path = path, .has_submounts = options.is_recursive},
                  options.read_only);
  }

  void add_device(const Field& device) {
    const std::string path = normal_path("/" + device["path"].text());
    const auto own = own_device(makedev(device["major"].id(), device["minor"].id()));
    if (!own || device["type"].text() != "c") {
      return device.refuse(path + " is a device of the host's, and a sandbox gets none");
    }
    if (*own != path) mounts().push_back({path, control::Bind{*own}});
  }

  // As for sysctl(8), the first separator says which is meant, and the other is part of a name.
  void add_setting(std::string name, const Field& value) {
    if (name.find('.') < name.find('/')) {
      for (char& letter : name) letter = letter == '.' ? '/' : letter == '/' ? '.' : letter;
    }
    const std::string path = "/proc/sys/" + name;
    if (normal_path(path) != path) return value.refuse("that is not the name of a sysctl");
    mounts().push_back({path, control::Setting{value.text()}});
  }

  void add_covers(const Field& list, control::Cover cover) {
    const std::vector<Field> items = list.items();
    if (items.size() > kMaxMounts) return list.refuse(fmt::format("there are over {}", kMaxMounts));
    for (const Field& item : items) {
      if (!item.text().starts_with('/')) item.refuse("expected an absolute path");
      mounts().push_back({item.text(), cover});
    }
  }

  const Field& config_;
  const std::string& bundle_;
  bool is_in_pod_;
  bool lacks_devpts_ = false;
  Files files_;
};

}  // namespace

Files read_files(const Field& config, const std::string& bundle, bool is_in_pod) {
  return Reader(config, bundle, is_in_pod).read();
}

}  // namespace cordon::oci
