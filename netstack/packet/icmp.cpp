#include "netstack/packet/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "platform/base/cursor.h"

namespace cordon::packet {
namespace {

using net::Setback;

// An error fits the smallest packet that every host takes: 576 bytes, or 1280.
constexpr IcmpNumbers kNumbers4{ICMP_ECHO, ICMP_ECHOREPLY, ICMP_DEST_UNREACH, ICMP_PORT_UNREACH,
                                548};
constexpr IcmpNumbers kNumbers6{ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY, ICMP6_DST_UNREACH,
                                ICMP6_DST_UNREACH_NOPORT, 1232};

Setback passing(int error) { return {.error = {error}}; }

Setback final(int error, uint32_t mtu = 0) {
  return {.error = {error}, .is_final = true, .mtu = mtu};
}

// The errors, and which of them are final, are Linux's.
std::optional<Setback> meaning4(uint8_t type, uint8_t code, uint32_t detail) {
  if (type == ICMP_TIME_EXCEEDED && code == ICMP_EXC_TTL) return passing(EHOSTUNREACH);
  if (type == ICMP_PARAMETERPROB) return final(EPROTO);
  if (type != ICMP_DEST_UNREACH || code > NR_ICMP_UNREACH) return std::nullopt;
  switch (code) {
    case ICMP_NET_UNREACH:
    case ICMP_NET_UNR_TOS: return passing(ENETUNREACH);
    case ICMP_HOST_UNREACH:
    case ICMP_HOST_UNR_TOS: return passing(EHOSTUNREACH);
    case ICMP_SR_FAILED: return passing(EOPNOTSUPP);
    case ICMP_PROT_UNREACH: return final(ENOPROTOOPT);
    case ICMP_PORT_UNREACH: return final(ECONNREFUSED);
    case ICMP_FRAG_NEEDED: return final(EMSGSIZE, detail & UINT16_MAX);
    case ICMP_NET_UNKNOWN:
    case ICMP_NET_ANO: return final(ENETUNREACH);
    case ICMP_HOST_UNKNOWN: return final(EHOSTDOWN);
    case ICMP_HOST_ISOLATED: return final(ENONET);
    default: return final(EHOSTUNREACH);
  }
}

std::optional<Setback> meaning6(uint8_t type, uint8_t code, uint32_t detail) {
  if (type == ICMP6_PACKET_TOO_BIG) return final(EMSGSIZE, detail);
  if (type == ICMP6_TIME_EXCEEDED) return passing(EHOSTUNREACH);
  if (type == ICMP6_PARAM_PROB) return final(EPROTO);
  if (type != ICMP6_DST_UNREACH) return std::nullopt;
  switch (code) {
    case ICMP6_DST_UNREACH_NOROUTE: return passing(ENETUNREACH);
    case ICMP6_DST_UNREACH_BEYONDSCOPE:
    case ICMP6_DST_UNREACH_ADDR: return passing(EHOSTUNREACH);
    case ICMP6_DST_UNREACH_NOPORT: return final(ECONNREFUSED);
    default: return final(EACCES);
  }
}

}  // namespace

const IcmpNumbers& IcmpNumbers::of(bool is_v4) { return is_v4 ? kNumbers4 : kNumbers6; }

std::optional<Setback> parse_error(const IpPacket& message) {
  Cursor in(message.payload);
  const uint8_t type = in.u8();
  const uint8_t code = in.u8();
  in.u16();
  const auto meaning = (message.is_v4() ? meaning4 : meaning6)(type, code, in.u32());
  const auto setback = meaning ? setback_for(in.rest(), *meaning) : std::nullopt;
  // An error goes to whoever sent the packet.
  if (!setback || setback->envelope.source.ip != message.envelope.destination.ip)
    return std::nullopt;
  return setback;
}

std::optional<Setback> setback_for(Bytes packet, Setback setback) {
  const auto quoted = IpPacket::parse_quoted(packet);
  if (!quoted || quoted->payload.size() < 8) return std::nullopt;
  if (quoted->fragment && quoted->fragment->offset != 0) return std::nullopt;
  Cursor in(quoted->payload);
  setback.envelope = quoted->envelope;
  if (quoted->protocol == kTcp || quoted->protocol == kUdp) {
    setback.protocol = quoted->protocol == kTcp ? net::Protocol::kTcp : net::Protocol::kUdp;
    setback.envelope.source.port = in.u16();
    setback.envelope.destination.port = in.u16();
    setback.sequence = in.u32();
    setback.payload = in.rest();
    return setback;
  }
  const bool is_echo = quoted->protocol == icmp_for(quoted->envelope.source.ip) &&
                       in.u32() >> 24 == IcmpNumbers::of(quoted->is_v4()).echo_request;
  if (!is_echo) return std::nullopt;
  setback.protocol = net::Protocol::kPing;
  setback.envelope.source.port = in.u16();
  setback.payload = quoted->payload;
  return setback;
}

}  // namespace cordon::packet
