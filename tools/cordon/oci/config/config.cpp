#include "tools/cordon/oci/config/config.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include <fmt/core.h>

#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

void refuse_what_cannot_be(const Field& config) {
  if (!config["ociVersion"].text().starts_with("1.")) {
    config["ociVersion"].refuse("Cordon reads version 1 of the runtime specification");
  }
  for (const char* name : {"windows", "solaris", "zos", "freebsd", "vm"}) {
    config[name].forbid("Cordon runs Linux programs, on its own kernel");
  }
  const Field settings = config["linux"];
  settings["intelRdt"].forbid("Cordon does not divide the host's caches");
  settings["memoryPolicy"].forbid("use linux.resources.cpu.mems");
  settings["timeOffsets"].forbid("a sandbox has the host's clocks");
  settings["netDevices"].forbid(
      "move the interface to the container's network namespace before `start`");
  const Field domain = settings["personality"]["domain"];
  if (domain.exists() && domain.text() != "LINUX")
    domain.refuse("Cordon runs only 64-bit programs");
}

Pod read_pod(const Field& annotations) {
  const auto cri = [&](const char* name) {
    return annotations[fmt::format("io.kubernetes.cri.{}", name)];
  };
  const auto amount = [&](const char* name) -> std::optional<int64_t> {
    const std::string text = cri(name).text();
    int64_t number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number > 0 ? std::optional(number) : std::nullopt;
  };
  Pod pod{.sandbox = cri("sandbox-id").text(), .is_certain = cri("container-type").exists()};
  const std::string type =
      (pod.is_certain ? cri("container-type") : annotations["io.kubernetes.cri-o.ContainerType"])
          .text();
  if (!pod.is_certain) pod.sandbox = annotations["io.kubernetes.cri-o.SandboxID"].text();
  pod.part = type == "sandbox"     ? Pod::Part::kSandbox
             : type == "container" ? Pod::Part::kContainer
                                   : Pod::Part::kNone;
  pod.allowance = {amount("sandbox-memory"), amount("sandbox-cpu-quota"),
                   amount("sandbox-cpu-period")};
  return pod;
}

bool read_patching(const Field& annotation) {
  if (annotation.exists() && annotation.text() != "on" && annotation.text() != "off") {
    annotation.refuse("expected on or off");
  }
  return annotation.text() != "off";
}

std::optional<sandbox::Isolation> read_isolation(const Field& annotation) {
  if (!annotation.exists()) return std::nullopt;
  const Outcome<sandbox::Isolation> isolation = sandbox::parse_isolation(annotation.text());
  if (isolation.ok()) return *isolation;
  annotation.refuse(isolation.error().message);
  return std::nullopt;
}

std::map<std::string, std::string> read_namespaces(const Field& list) {
  const auto known = split("pid network mount ipc uts user cgroup time", ' ');
  std::map<std::string, std::string> namespaces;
  for (const Field& item : list.items()) {
    const std::string type = item["type"].text();
    const std::string path = item["path"].text();
    if (std::ranges::count(known, type) == 0)
      item["type"].refuse("there is no namespace '" + type + "'");
    if (!namespaces.emplace(type, path).second)
      item["type"].refuse("'" + type + "' is listed twice");
    if (!path.empty() && !path.starts_with('/')) item["path"].refuse("expected an absolute path");
    if (type == "mount" || type == "time")
      item["path"].forbid("a sandbox cannot join a " + type + " namespace");
  }
  return namespaces;
}

std::string read_id_map(const Field& list) {
  std::string map;
  for (const Field& range : list.items()) {
    map += fmt::format("{} {} {}\n", range["containerID"].id(), range["hostID"].id(),
                       range["size"].natural(UINT32_MAX).value_or(0));
  }
  return map;
}

// Whoever is not root becomes root of a namespace with only its own ids, and can have no other.
std::optional<jail::UserNamespace> read_user_namespace(const Field& settings,
                                                       const std::optional<std::string>& path) {
  const jail::UserNamespace space{path.value_or(""), read_id_map(settings["uidMappings"]),
                                  read_id_map(settings["gidMappings"])};
  for (const auto& [name, map, own] : {std::tuple("uidMappings", space.uid_map, geteuid()),
                                       std::tuple("gidMappings", space.gid_map, getegid())}) {
    if (!path) {
      settings[name].forbid("there is no user namespace in linux.namespaces");
    } else if (geteuid() != 0 && (!path->empty() || map != fmt::format("0 {} 1\n", own))) {
      settings[name].refuse(fmt::format(
          "without root, only 0 can be mapped, and to {}; a rootless engine can map more", own));
    } else if (path->empty() && ("\n" + map).find("\n0 ") == std::string::npos) {
      settings[name].refuse("it must map id 0");
    }
  }
  return path && geteuid() == 0 ? std::optional(space) : std::nullopt;
}

std::string read_host_name(const Field& name) {
  if (name.text().size() > HOST_NAME_MAX)
    name.refuse(fmt::format("it is over {} bytes", HOST_NAME_MAX));
  if (name.says_anything()) return name.text();
  std::array<char, HOST_NAME_MAX + 1> own{};
  gethostname(own.data(), own.size() - 1);
  return own.data();
}

}  // namespace

Outcome<void> check_guest_limits(const Resources& resources, const Annotations& annotations,
                                 const std::string& host) {
  for (const char* name : {"io.kubernetes.cri.sandbox-id", "io.kubernetes.cri-o.SandboxID"}) {
    if (annotations.contains(name) && annotations.at(name) == host) return {};
  }
  if (resources.memory.limit <= 0 && resources.cpu.quota <= 0) return {};
  return Failure{
      fmt::format("linux.resources.{}: the container shares the sandbox of {}, and so its limits; "
                  "set this there",
                  resources.memory.limit > 0 ? "memory.limit" : "cpu.quota", host)};
}

Outcome<Config> Config::read(const std::string& bundle) {
  const Field document = TRY(Field::read(join_path(bundle, "config.json")));
  const Field annotations = document["annotations"];
  const Field settings = document["linux"];
  refuse_what_cannot_be(document);
  Config config;
  config.process = read_process(document["process"]);
  config.hooks = Hooks::read(document["hooks"]);
  config.pod = read_pod(annotations);
  config.isolation = read_isolation(annotations[kIsolationAnnotation]);
  config.allows_patching = read_patching(annotations["dev.cordon.patching"]);
  config.namespaces = read_namespaces(settings["namespaces"]);
  config.cgroup_path = settings["cgroupsPath"].text();
  config.resources = read_resources(settings["resources"]);
  for (const auto& [name, value] : annotations.members()) config.annotations[name] = value.text();
  config.files = read_files(document, bundle, config.pod.part != Pod::Part::kNone);
  sandbox::Container& container = config.files.container;
  container.host_name = read_host_name(document["hostname"]);
  container.user_namespace = read_user_namespace(settings, config.space("user"));
  container.kinship.has_built_in_init = false;
  TRY(document.verdict());
  return config;
}

std::optional<std::string> Config::space(const std::string& type) const {
  const auto found = namespaces.find(type);
  return found != namespaces.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace cordon::oci
