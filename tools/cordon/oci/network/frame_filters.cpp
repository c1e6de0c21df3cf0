#include "tools/cordon/oci/network/frame_filters.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include <map>

#include "netstack/packet/link.h"
#include "platform/base/check.h"

namespace cordon::oci {
namespace {

// Offsets in a frame.
constexpr uint32_t kEtherType = 12;
constexpr uint32_t kIp = ETH_HLEN;
constexpr uint32_t kFragment4 = kIp + 6;
constexpr uint32_t kProtocol4 = kIp + 9;
constexpr uint32_t kProtocol6 = kIp + 6;
constexpr uint32_t kDestination6 = kIp + 24;
constexpr uint32_t kHeaderSize6 = 40;
// Offsets in a header that follows IP's.
constexpr uint32_t kDestinationPort = 2;
constexpr uint32_t kTcpFlags = 13;
constexpr uint32_t kIcmpType = 0;
constexpr uint32_t kFragment6 = 2;
constexpr uint32_t kFragmentHeaderSize = 8;

constexpr uint32_t kOffsetBits4 = 0x1fff;
constexpr uint32_t kOffsetBits6 = 0xfff8;

// Leaves the frame to the interface's other filters.
constexpr auto kGoOn = static_cast<uint32_t>(TC_ACT_UNSPEC);

enum Label : uint8_t {
  kNext,
  kPass,
  kDrop,
  kIpv6,
  kFragmented,
  kTransport,
  kPorts,
  kIcmp4,
  kIcmp6,
};

class Assembler {
 public:
  void put(uint16_t code, uint32_t operand) { lines_.push_back({{code, 0, 0, operand}}); }
  // `size` is BPF_B, BPF_H or BPF_W.
  void load(uint16_t size, uint32_t offset) { put(BPF_LD | BPF_ABS | size, offset); }
  void load_fact(int fact) { load(BPF_W, static_cast<uint32_t>(SKF_AD_OFF + fact)); }
  // X holds the size of IP's headers.
  void load_after_ip(uint16_t size, uint32_t offset) { put(BPF_LD | BPF_IND | size, kIp + offset); }

  void branch(uint16_t test, uint32_t operand, Label yes, Label no = kNext) {
    lines_.push_back({{static_cast<uint16_t>(BPF_JMP | test), 0, 0, operand}, yes, no});
  }
  void if_is(uint32_t value, Label yes, Label no = kNext) { branch(BPF_JEQ, value, yes, no); }
  void go_to(Label label) { if_is(0, label, label); }
  void place(Label label) { places_[label] = lines_.size(); }

  FrameFilter finish(uint32_t pass, uint32_t drop) && {
    place(kPass);
    put(BPF_RET, pass);
    place(kDrop);
    put(BPF_RET, drop);
    FrameFilter program;
    for (auto [instruction, yes, no] : lines_) {
      instruction.jt = distance(program.size(), yes);
      instruction.jf = distance(program.size(), no);
      program.push_back(instruction);
    }
    return program;
  }

 private:
  struct Line {
    sock_filter instruction;
    Label yes = kNext;
    Label no = kNext;
  };

  [[nodiscard]] uint8_t distance(size_t from, Label to) const {
    const size_t skipped = to == kNext ? 0 : places_.at(to) - from - 1;
    CHECK(skipped <= UINT8_MAX);
    return static_cast<uint8_t>(skipped);
  }

  std::vector<Line> lines_;
  std::map<Label, size_t> places_;
};

// Goes on with the protocol in A, and X set for `load_after_ip`. What is not IP passes, and so does
// a fragment other than the first, which is nothing without that.
void find_transport(Assembler& code) {
  code.load(BPF_H, kEtherType);
  code.if_is(ETH_P_IPV6, kIpv6);
  code.if_is(ETH_P_IP, kNext, kPass);
  code.load(BPF_H, kFragment4);
  code.branch(BPF_JSET, kOffsetBits4, kPass);
  code.put(BPF_LDX | BPF_B | BPF_MSH, kIp);
  code.load(BPF_B, kProtocol4);
  code.go_to(kTransport);

  code.place(kIpv6);
  code.put(BPF_LDX | BPF_IMM, kHeaderSize6);
  code.load(BPF_B, kProtocol6);
  code.if_is(IPPROTO_FRAGMENT, kFragmented, kTransport);
  code.place(kFragmented);
  code.load_after_ip(BPF_H, kFragment6);
  code.branch(BPF_JSET, kOffsetBits6, kPass);
  code.load_after_ip(BPF_B, 0);
  code.put(BPF_LDX | BPF_IMM, kHeaderSize6 + kFragmentHeaderSize);
  code.place(kTransport);
}

}  // namespace

FrameFilter guest_input_filter() {
  Assembler code;
  code.load_fact(SKF_AD_PKTTYPE);
  code.branch(BPF_JGT, PACKET_MULTICAST, kDrop);
  code.load_fact(SKF_AD_VLAN_TAG_PRESENT);
  code.if_is(0, kPass, kDrop);
  return std::move(code).finish(UINT32_MAX, 0);
}

FrameFilter host_input_filter() {
  Assembler code;
  find_transport(code);
  code.if_is(IPPROTO_TCP, kPorts);
  code.if_is(IPPROTO_UDP, kPorts);
  code.if_is(IPPROTO_ICMP, kIcmp4);
  code.if_is(IPPROTO_ICMPV6, kIcmp6);
  // A query for groups has options. Unless it is answered, a bridge may stop sending the multicast
  // by which neighbours find the guest.
  code.if_is(IPPROTO_HOPOPTS, kNext, kDrop);
  code.load(BPF_B, kDestination6);
  code.if_is(0xff, kPass, kDrop);

  code.place(kPorts);
  code.load_after_ip(BPF_H, kDestinationPort);
  code.branch(BPF_JGE, packet::kFirstHostPort, kPass, kDrop);

  code.place(kIcmp4);
  code.load_after_ip(BPF_B, kIcmpType);
  code.if_is(ICMP_ECHOREPLY, kPass);
  code.if_is(ICMP_DEST_UNREACH, kPass);
  code.if_is(ICMP_TIME_EXCEEDED, kPass, kDrop);

  code.place(kIcmp6);
  code.load_after_ip(BPF_B, kIcmpType);
  code.if_is(ICMP6_ECHO_REQUEST, kDrop, kPass);
  return std::move(code).finish(kGoOn, TC_ACT_SHOT);
}

FrameFilter host_output_filter() {
  Assembler code;
  code.load_fact(SKF_AD_MARK);
  code.if_is(kGuestMark, kPass);
  find_transport(code);
  code.if_is(IPPROTO_ICMP, kIcmp4);
  code.if_is(IPPROTO_ICMPV6, kIcmp6);
  code.if_is(IPPROTO_TCP, kNext, kPass);
  code.load_after_ip(BPF_B, kTcpFlags);
  code.branch(BPF_JSET, TH_RST, kDrop, kPass);

  code.place(kIcmp4);
  code.load_after_ip(BPF_B, kIcmpType);
  code.if_is(ICMP_DEST_UNREACH, kDrop, kPass);

  code.place(kIcmp6);
  code.load_after_ip(BPF_B, kIcmpType);
  code.if_is(ICMP6_DST_UNREACH, kDrop, kPass);
  return std::move(code).finish(kGoOn, TC_ACT_SHOT);
}

}  // namespace cordon::oci
