#include "netstack/lwip/packet.h"

#include <lwip/prot/icmp.h>
#include <lwip/prot/icmp6.h>
#include <lwip/prot/tcp.h>
#include <lwip/prot/udp.h>

#include "netstack/lwip/convert.h"

namespace cordon::net {
namespace {

template <Plain Header>
Header header_at(Bytes bytes, size_t offset) {
  return load<Header>(bytes, offset).value_or(Header{});
}

template <Plain Address>
IpAddress address_from(const Address& address) {
  return IpAddress::from_bytes(bytes_of(address)).value_or(kAny6);
}

// An echo request is turned into its reply where it lies, which needs room in front.
pbuf* copy_of(Bytes bytes) {
  pbuf* copy = pbuf_alloc(PBUF_LINK, static_cast<uint16_t>(bytes.size()), PBUF_RAM);
  CHECK(copy != nullptr);
  copy_bytes(bytes_in(*copy), bytes);
  return copy;
}

pbuf* in_one_piece(pbuf& chain) {
  if (chain.next == nullptr) {
    pbuf_ref(&chain);
    return &chain;
  }
  pbuf* copy = pbuf_clone(PBUF_RAW, PBUF_RAM, &chain);
  CHECK(copy != nullptr);
  return copy;
}

}  // namespace

Packet::Packet(pbuf& chain) : buffer_(in_one_piece(chain)) {
  if (const auto v4 = header_at<ip_hdr>(bytes(), 0); IPH_V(&v4) == 4) {
    envelope_ = {{address_from(v4.src)}, {address_from(v4.dest)}, IPH_TTL(&v4), IPH_TOS(&v4)};
    payload_offset_ = IPH_HL_BYTES(&v4);
    read_transport_header(IPH_PROTO(&v4));
  } else {
    const auto v6 = header_at<ip6_hdr>(bytes(), 0);
    envelope_ = {{address_from(v6.src)},
                 {address_from(v6.dest)},
                 IP6H_HOPLIM(&v6),
                 static_cast<uint8_t>(IP6H_TC(&v6))};
    payload_offset_ = sizeof v6;
    read_transport_header(IP6H_NEXTH(&v6));
  }
}

void Packet::read_transport_header(uint8_t protocol) {
  if (protocol == IP_PROTO_TCP || protocol == IP_PROTO_UDP) {
    const auto ports = header_at<udp_hdr>(bytes(), payload_offset_);  // TCP's come first too.
    envelope_.source.port = lwip_ntohs(ports.src);
    envelope_.destination.port = lwip_ntohs(ports.dest);
  }
  if (protocol == IP_PROTO_TCP) {
    const auto tcp = header_at<tcp_hdr>(bytes(), payload_offset_);
    kind_ = TCPH_FLAGS(&tcp) == TCP_SYN ? Kind::kTcpOpening : Kind::kTcp;
  } else if (protocol == IP_PROTO_UDP) {
    kind_ = Kind::kUdp;
    payload_offset_ += sizeof(udp_hdr);
  } else if (protocol == IP_PROTO_ICMP || protocol == IP6_NEXTH_ICMP6) {
    const bool is_v4 = protocol == IP_PROTO_ICMP;
    const auto echo = header_at<icmp_echo_hdr>(bytes(), payload_offset_);
    if (echo.type == (is_v4 ? uint8_t{ICMP_ECHO} : uint8_t{ICMP6_TYPE_EREQ})) {
      kind_ = Kind::kEchoRequest;
      envelope_.source.port = lwip_ntohs(echo.id);
    } else if (echo.type == (is_v4 ? uint8_t{ICMP_ER} : uint8_t{ICMP6_TYPE_EREP})) {
      kind_ = Kind::kEchoReply;
      envelope_.destination.port = lwip_ntohs(echo.id);
    }
  }
}

pbuf* Packet::copy_for_input() const {
  constexpr size_t kLongestHeaders = 128;
  if (kind_ != Kind::kTcp || bytes().size() <= kLongestHeaders) return copy_of(bytes());
  const MutableBytes rest = bytes_in(*buffer_).subspan(kLongestHeaders);
  pbuf* borrowed = pbuf_alloc_reference(rest.data(), static_cast<uint16_t>(rest.size()), PBUF_REF);
  CHECK(borrowed != nullptr);
  pbuf* front = copy_of(bytes().first(kLongestHeaders));
  pbuf_cat(front, borrowed);
  return front;
}

Bytes Packet::bytes() const { return bytes_in(*buffer_); }

void Packet::Free::operator()(pbuf* buffer) const { pbuf_free(buffer); }

}  // namespace cordon::net
