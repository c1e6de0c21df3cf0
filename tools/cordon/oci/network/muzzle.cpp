#include "tools/cordon/oci/network/muzzle.h"

#include <netinet/in.h>

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include <fmt/core.h>

#include "netstack/packet/link.h"
#include "platform/base/kernel_text.h"
#include "tools/cordon/oci/network/frame_filters.h"

namespace cordon::oci {
namespace {

// It holds for IPv6 too.
constexpr const char* kPortRange = "/proc/sys/net/ipv4/ip_local_port_range";
constexpr std::string_view kUsualPorts = "32768\t60999\n";

// The filters come first, and are known by their handle.
constexpr uint32_t kPriority = 1;
constexpr uint32_t kHandle = 0xc0d0;

NetlinkBody qdisc_of(int32_t interface) {
  const tcmsg header{
      .tcm_ifindex = interface, .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0), .tcm_parent = TC_H_CLSACT};
  return NetlinkBody(bytes_of(header)).add(TCA_KIND, bytes_of("clsact"));
}

// `side` is TC_H_MIN_INGRESS or TC_H_MIN_EGRESS.
NetlinkBody filter_of(int32_t interface, uint32_t side) {
  const tcmsg header{.tcm_ifindex = interface,
                     .tcm_handle = kHandle,
                     .tcm_parent = TC_H_MAKE(TC_H_CLSACT, side),
                     .tcm_info = kPriority << 16 | htons(ETH_P_ALL)};
  return NetlinkBody(bytes_of(header)).add(TCA_KIND, bytes_of("bpf"));
}

// It replaces one that is there.
Result<void> set_filter(Netlink& netlink, NetlinkBody filter, const FrameFilter& program) {
  NetlinkBody options;
  options.add(TCA_BPF_OPS_LEN, bytes_of(static_cast<uint16_t>(program.size())))
      .add(TCA_BPF_OPS, std::as_bytes(std::span(program)))
      .add(TCA_BPF_FLAGS, bytes_of(uint32_t{TCA_BPF_FLAG_ACT_DIRECT}));
  return netlink.change(RTM_NEWTFILTER, NLM_F_CREATE, filter.add(TCA_OPTIONS, options.bytes()));
}

}  // namespace

// The engine may have removed an interface already, and its filters with it.
Muzzle::~Muzzle() {
  for (const auto [interface, had_qdisc] : covered_) {
    if (had_qdisc) {
      ignore(netlink_.change(RTM_DELTFILTER, 0, filter_of(interface, TC_H_MIN_INGRESS)));
      ignore(netlink_.change(RTM_DELTFILTER, 0, filter_of(interface, TC_H_MIN_EGRESS)));
    } else {
      ignore(netlink_.change(RTM_DELQDISC, 0, qdisc_of(interface)));
    }
  }
  if (!former_ports_.empty()) ignore(host::write_text(kPortRange, former_ports_));
}

Result<void> Muzzle::move_ports() {
  const std::string wanted = fmt::format("{}\t{}\n", packet::kFirstHostPort, UINT16_MAX);
  const std::string found = TRY(host::read_text(kPortRange));
  TRY(host::write_text(kPortRange, wanted));
  former_ports_ = found == wanted ? kUsualPorts : found;
  return {};
}

Result<void> Muzzle::cover(int32_t interface) {
  const NetlinkBody qdisc = qdisc_of(interface);
  const Result<void> made = netlink_.change(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, qdisc);
  // The second request changes nothing, but fails if what is there is an `ingress` qdisc, which
  // would put both filters on the way in.
  TRY(made.failed_with(EEXIST) ? netlink_.change(RTM_NEWQDISC, 0, qdisc) : made);
  covered_.push_back({interface, !made.ok()});
  TRY(set_filter(netlink_, filter_of(interface, TC_H_MIN_INGRESS), host_input_filter()));
  return set_filter(netlink_, filter_of(interface, TC_H_MIN_EGRESS), host_output_filter());
}

}  // namespace cordon::oci
