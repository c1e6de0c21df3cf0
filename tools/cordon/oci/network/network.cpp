#include "tools/cordon/oci/network/network.h"

#include <net/if.h>

#include <linux/rtnetlink.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/kernel_text.h"
#include "tools/cordon/oci/network/muzzle.h"
#include "tools/cordon/oci/network/packet_socket.h"
#include "tools/cordon/oci/network/survey.h"

namespace cordon::oci {
namespace {

using Attached = std::unique_ptr<Network>;

// The frames of a namespace's interfaces, taken from the host's stack.
class Frames final : public Network {
 public:
  explicit Frames(Netlink netlink) : muzzle_(std::move(netlink)) {}

  Outcome<void> take(const Survey& survey) {
    TRY(muzzle_.move_ports().context("cannot set net.ipv4.ip_local_port_range"));
    for (const HostInterface& interface : survey.interfaces) {
      const std::string& name = interface.description.name;
      TRY(muzzle_.cover(interface.index)
              .context(fmt::format("cannot filter {} with tc's clsact and bpf", name)));
      sockets_.push_back(TRY(
          open_packet_socket(interface.index).context("cannot open a packet socket on " + name)));
    }
    return {};
  }

  Outcome<void> hand_over(Survey survey, sandbox::WaysOut& ways_out) {
    for (size_t index = 0; const UniqueFd& socket : std::exchange(sockets_, {})) {
      TRY(ways_out.attach_interface(std::move(survey.interfaces[index++].description),
                                    socket.get()));
    }
    return ways_out.attach_outer_loopback();
  }

 private:
  Muzzle muzzle_;
  std::vector<UniqueFd> sockets_;  // One for each interface.
};

// Only the first user namespace maps every id.
bool is_real_root() {
  const std::string map = host::read_text("/proc/self/uid_map").value_or("4294967295");
  return geteuid() == 0 && map.find("4294967295") != std::string::npos;
}

uint64_t read_setting(const char* name, const char* otherwise) {
  return host::number_of(host::read_text(fmt::format("/proc/sys/net/{}", name)).value_or(otherwise),
                         "");
}

// A new namespace inherits these settings, so they say something only of one that was made by hand.
bool may_be_a_router(const Survey& survey) {
  return survey.interfaces.size() > 1 && (read_setting("ipv4/ip_forward", "0") != 0 ||
                                          read_setting("ipv6/conf/all/forwarding", "0") != 0);
}

// A link would announce the addresses of `lo` as its own, though other hosts may share them.
bool suits_frames(const Survey& survey, Network::Tenancy tenancy) {
  return tenancy != Network::Tenancy::kShared && !survey.has_special_routing &&
         survey.extra_addresses.empty() && is_real_root() &&
         std::ranges::all_of(survey.interfaces, &HostInterface::is_ethernet) &&
         (tenancy == Network::Tenancy::kSole || !may_be_a_router(survey));
}

}  // namespace

Outcome<void> Network::raise_loopback() {
  constexpr std::string_view kFailed = "cannot bring up the loopback interface";
  const ifinfomsg up{
      .ifi_index = net::Interface::kLoopback, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  Netlink netlink = TRY(Netlink::connect().context(kFailed));
  return netlink.change(RTM_SETLINK, 0, NetlinkBody(bytes_of(up))).context(kFailed);
}

Outcome<Attached> Network::attach(sandbox::Sandbox& sandbox, Tenancy tenancy,
                                  bool may_bind_low_ports) {
  constexpr std::string_view kReading = "cannot read the network's interfaces";
  Netlink netlink = TRY(Netlink::connect().context(kReading));
  Survey survey = TRY(Survey::take(netlink).context(kReading));
  const bool is_shared = tenancy == Tenancy::kShared;
  if (!is_shared && survey.interfaces.empty()) return std::make_unique<Network>();

  sandbox::WaysOut& ways_out = sandbox.ways_out();
  if (suits_frames(survey, tenancy)) {
    auto frames = std::make_unique<Frames>(std::move(netlink));
    const Outcome<void> taken = frames->take(survey);
    if (taken.ok()) {
      TRY(frames->hand_over(std::move(survey), ways_out));
      return frames;
    }
    ways_out.report(
        {fmt::format("the network goes through the gateway, as Cordon {}", taken.error().message)});
  }
  // In a namespace of the container's own, a low port is nobody else's.
  const auto first_free_port = static_cast<uint16_t>(
      is_shared ? read_setting("ipv4/ip_unprivileged_port_start", "1024") : 0);
  TRY(ways_out.attach_namespace(survey.for_gateway(), first_free_port,
                                may_bind_low_ports || !is_shared));
  return std::make_unique<Network>();
}

}  // namespace cordon::oci
