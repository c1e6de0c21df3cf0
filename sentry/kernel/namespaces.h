#pragma once

#include <memory>
#include <string>

#include "sentry/kernel/pids.h"

namespace cordon::sentry {

class IpcNamespace;
class MountNamespace;
class Network;

struct UtsNamespace : Namespace {
  static constexpr size_t kMaxNameSize = 64;

  explicit UtsNamespace(Origin origin) : Namespace(Kind::kUts, std::move(origin)) {}

  std::string host_name;
  std::string domain_name = "(none)";
};

// What a container's processes have in common, whichever namespaces they share with others.
struct Cohort {
  bool is_paused = false;  // None of them returns to guest code.
};

// The user namespace goes with the credentials.
struct Namespaces {
  std::shared_ptr<MountNamespace> mounts;
  std::shared_ptr<PidNamespace> pids;
  std::shared_ptr<PidNamespace> pids_for_children;
  std::shared_ptr<UtsNamespace> uts;
  std::shared_ptr<IpcNamespace> ipc;
  std::shared_ptr<Network> network;    // Null for the sandbox's own. See Network::of.
  std::shared_ptr<Namespace> cgroups;  // There is one cgroup, so this is only a name.
  std::shared_ptr<Cohort> cohort;
};

}  // namespace cordon::sentry
