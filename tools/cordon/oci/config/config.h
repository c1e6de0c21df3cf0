// A bundle's config.json.
#pragma once

#include <map>

#include "tools/cordon/oci/config/allowance.h"
#include "tools/cordon/oci/config/hooks.h"
#include "tools/cordon/oci/config/mounts.h"
#include "tools/cordon/oci/config/process.h"

namespace cordon::oci {

inline constexpr const char* kSpecVersion = "1.2.0";
inline constexpr const char* kIsolationAnnotation = "dev.cordon.isolation";

using Annotations = std::map<std::string, std::string>;

// What the annotations of containerd's CRI, or of CRI-O, say.
struct Pod {
  enum class Part : uint8_t { kNone, kSandbox, kContainer };

  Part part = Part::kNone;
  std::string sandbox;      // The id of its first container.
  bool is_certain = false;  // Podman uses CRI-O's annotations, with an id that is no container's.
  Allowance allowance;      // Of the whole pod, which the kubelet enforces.
};

// Whether a container that is in the sandbox of `host` can have these. Only in a pod can it have a
// limit on memory or CPU time, since the kubelet gives the pod's cgroup their sum.
Outcome<void> check_guest_limits(const Resources& resources, const Annotations& annotations,
                                 const std::string& host);

struct Config {
  // Changes nothing. `bundle` is absolute.
  static Outcome<Config> read(const std::string& bundle);

  // Nothing if the container is to have the caller's; empty for a new one; and else its path.
  [[nodiscard]] std::optional<std::string> space(const std::string& type) const;

  Process process;
  Files files;
  Hooks hooks;
  Annotations annotations;
  Pod pod;
  std::optional<sandbox::Isolation> isolation;  // The least that its annotation asks for.
  bool allows_patching = true;
  std::map<std::string, std::string> namespaces;
  std::string cgroup_path;
  Resources resources;
};

}  // namespace cordon::oci
