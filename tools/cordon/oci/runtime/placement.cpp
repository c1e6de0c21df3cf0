#include "tools/cordon/oci/runtime/placement.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/nsfs.h>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/jail/user_namespace.h"
#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

bool is_in_network(std::string_view process, const struct stat& network) {
  struct stat status {};
  return stat(fmt::format("/proc/{}/ns/net", process).c_str(), &status) == 0 &&
         status.st_dev == network.st_dev && status.st_ino == network.st_ino;
}

// Taking its interfaces would cut such processes off. Docker names even the host's by a path.
bool is_inhabited(const UniqueFd& space, std::optional<uint32_t> apart_from) {
  const struct stat network = host::status(space.get()).value_or({});
  DIR* processes = opendir("/proc");
  if (processes == nullptr) return true;
  bool found = false;
  while (const dirent* item = found ? nullptr : readdir(processes)) {
    const std::string_view name = std::begin(item->d_name);
    found = parse_number(name) && parse_number(name) != apart_from && is_in_network(name, network);
  }
  closedir(processes);
  return found;
}

Outcome<UniqueFd> open_network(const std::string& path) {
  const std::string what = "linux.namespaces: cannot join the network namespace " + path;
  UniqueFd network(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!network.valid()) return failure(what, Errno::last());
  if (ioctl(network.get(), NS_GET_NSTYPE) != CLONE_NEWNET) return Failure{what + ": it is not one"};
  return network;
}

// The pod's, or else the one that is in the network already: two TCP stacks cannot share an
// address.
Outcome<std::optional<Entry>> find_launcher(const Config& config, const Registry& registry,
                                            const UniqueFd& network) {
  if (config.pod.part == Pod::Part::kContainer) {
    Outcome<Entry> pod = registry.find(config.pod.sandbox);
    if (pod.ok() && pod->pid() != 0) return pod.take();
    if (config.pod.is_certain)
      return Failure{
          fmt::format("the pod's sandbox, {}, is not running under Cordon", config.pod.sandbox)};
  }
  if (!network.valid()) return std::nullopt;
  const struct stat status =
      TRY(host::status(network.get()).context("cannot look at the network namespace"));
  if (is_in_network("self", status)) return std::nullopt;
  for (Entry& entry : registry.entries()) {
    const bool leads = entry.record().sandbox == entry.id() && !entry.record().is_transient;
    if (leads && is_in_network(std::to_string(entry.pid()), status)) return std::move(entry);
  }
  return std::nullopt;
}

// The container whose namespace of this type is meant, or nothing for a new one. Those namespaces
// are the sentry's, and engines name them by the process that stands for their container.
Outcome<std::string> find_kin(const Config& config, const Registry& registry,
                              const std::optional<Entry>& launcher, const std::string& type) {
  const std::string path = config.space(type).value_or("");
  if (path.empty()) return "";
  for (const Entry& entry : launcher ? registry.entries() : std::vector<Entry>()) {
    if (entry.record().sandbox == launcher->id() &&
        path == fmt::format("/proc/{}/ns/{}", entry.pid(), type))
      return entry.id();
  }
  // CRI-O makes a pod's beforehand, for all its containers.
  if (config.pod.part != Pod::Part::kNone && !path.starts_with("/proc/"))
    return launcher ? launcher->id() : "";
  return Failure{
      fmt::format("linux.namespaces: cannot join the {} namespace {}: only containers in one "
                  "sandbox can share it, and for that they must share a network",
                  type, path)};
}

Outcome<void> check_guest(const Config& config, sandbox::Isolation wanted, const Record& host) {
  if (wanted > host.isolation) {
    return Failure{fmt::format(
        "the container asks for isolation {}, but the sandbox of {} has {}; ask for it there",
        sandbox::name_of(wanted), host.id, sandbox::name_of(host.isolation))};
  }
  return check_guest_limits(config.resources, config.annotations, host.id);
}

}  // namespace

Outcome<Placement> Placement::choose(const Config& config, const Registry& registry,
                                     sandbox::Isolation least) {
  Placement placement{.isolation = std::max(least, config.isolation.value_or(least))};
  const std::optional<std::string> network = config.space("network");
  if (network && !network->empty()) placement.network = TRY(open_network(*network));
  placement.launcher = TRY(find_launcher(config, registry, placement.network));
  placement.pids_of = TRY(find_kin(config, registry, placement.launcher, "pid"));
  placement.uts_of = TRY(find_kin(config, registry, placement.launcher, "uts"));
  placement.ipc_of = TRY(find_kin(config, registry, placement.launcher, "ipc"));
  if (placement.launcher) {
    TRY(check_guest(config, placement.isolation, placement.launcher->record()));
    placement.isolation = placement.launcher->record().isolation;
    return placement;
  }
  placement.makes_network = network == "";
  if (placement.makes_network) {
    placement.tenancy = Network::Tenancy::kSole;
  } else if (network && !is_inhabited(placement.network, std::nullopt)) {
    placement.tenancy = Network::Tenancy::kBorrowed;
  }
  return placement;
}

Network::Tenancy Placement::present_tenancy() const {
  const bool is_taken = tenancy == Network::Tenancy::kBorrowed && is_inhabited(network, getpid());
  return is_taken ? Network::Tenancy::kShared : tenancy;
}

Outcome<void> Placement::enter() const {
  if (network.valid() && setns(network.get(), CLONE_NEWNET) != 0) {
    // One that joins a sandbox goes there only to be found there.
    if (!launcher)
      return failure("linux.namespaces: cannot join the network namespace", Errno::last());
  }
  if (launcher) return {};
  if (geteuid() != 0) TRY(jail::enter_own_user_namespace());
  if (!makes_network) return {};
  if (unshare(CLONE_NEWNET) != 0) return failure("cannot make a network namespace", Errno::last());
  return Network::raise_loopback();
}

}  // namespace cordon::oci
