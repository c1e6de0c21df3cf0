#include "netstack/packet/discovery.h"

#include <net/if_arp.h>
#include <netinet/icmp6.h>

#include "platform/base/cursor.h"

namespace cordon::packet {
namespace {

using net::IpAddress;
using net::MacAddress;

constexpr uint16_t kArpSizes = 0x0604;
// No router has passed on a packet that still has this.
constexpr uint8_t kHopLimit = 255;
constexpr uint32_t kSolicited = 1U << 30;
constexpr uint32_t kOverride = 1U << 29;
constexpr IpAddress kAllNodes = IpAddress::v6({0xff02, 0, 0, 0, 0, 0, 0, 1});
constexpr size_t kLargestMessage = 128;

IpAddress solicited_node(const IpAddress& target) {
  IpAddress group = IpAddress::v6({0xff02, 0, 0, 0, 0, 1, 0xff00, 0});
  copy_bytes(mutable_bytes_of(group).last(3), bytes_of(target).last(3));
  return group;
}

MacAddress multicast_address(const IpAddress& group) {
  MacAddress address{0x33, 0x33};
  copy_bytes(mutable_bytes_of(address).last(4), bytes_of(group).last(4));
  return address;
}

void write_arp(const Discovery& message, const MacAddress& recipient,
               FunctionRef<void(Bytes)> emit) {
  std::array<std::byte, kLargestMessage> buffer;
  Writer out(buffer);
  const MacAddress& own = message.sender.hardware_address;
  Frame{.destination = recipient, .source = own, .type = kArpFrame}.write_headers(out);
  // An announcement is a question about oneself (RFC 5227).
  const bool is_announcement = !message.is_question && recipient == kEveryone;
  const bool asks = message.is_question || is_announcement;
  out.u16(ARPHRD_ETHER).u16(kIp4Frame).u16(kArpSizes).u16(asks ? ARPOP_REQUEST : ARPOP_REPLY);
  out.put(bytes_of(own)).put(message.sender.address.bytes());
  out.put(bytes_of(asks ? MacAddress{} : recipient));
  out.put((is_announcement ? message.sender.address : message.target).bytes());
  emit(out.written());
}

void write_icmp6(const Discovery& message, std::optional<MacAddress> recipient,
                 FunctionRef<void(Bytes)> emit) {
  const bool asks = message.is_question;
  const bool is_for_all = !recipient || message.target.is_any();
  const IpAddress group = asks ? solicited_node(message.target) : kAllNodes;
  std::array<std::byte, 32> body;
  Writer out(body);
  out.u8(asks ? ND_NEIGHBOR_SOLICIT : ND_NEIGHBOR_ADVERT).u8(0).u16(0);
  out.u32(asks ? 0 : is_for_all ? kOverride : kOverride | kSolicited);
  out.put(bytes_of(asks ? message.target : message.sender.address));
  out.u8(asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR).u8(1);
  out.put(bytes_of(message.sender.hardware_address));

  const net::Envelope envelope{
      {message.sender.address}, {is_for_all ? group : message.target}, kHopLimit};
  std::array<std::byte, kLargestMessage> buffer;
  write_frames({envelope, kIcmp6, body}, message.sender.hardware_address, buffer,
               [&](MutableBytes frame) {
                 set_destination(frame, is_for_all ? multicast_address(group) : *recipient);
                 emit(frame);
               });
}

}  // namespace

std::optional<Discovery> Discovery::parse_arp(const Frame& frame) {
  Cursor in(frame.payload);
  if (in.u16() != ARPHRD_ETHER || in.u16() != kIp4Frame || in.u16() != kArpSizes)
    return std::nullopt;
  const uint16_t operation = in.u16();
  Discovery message{.is_question = operation == ARPOP_REQUEST};
  copy_bytes(mutable_bytes_of(message.sender.hardware_address), in.take(sizeof(MacAddress)));
  message.sender.address = IpAddress::v4(in.u32());
  in.take(sizeof(MacAddress));
  message.target = IpAddress::v4(in.u32());
  if (!in.ok() || (!message.is_question && operation != ARPOP_REPLY)) return std::nullopt;
  return message;
}

std::optional<Discovery> Discovery::parse_icmp6(const Frame& frame, const IpPacket& packet) {
  Cursor in(packet.payload);
  const uint8_t type = in.u8();
  if (type != ND_NEIGHBOR_SOLICIT && type != ND_NEIGHBOR_ADVERT) return std::nullopt;
  if (in.u8() != 0 || packet.envelope.hop_limit != kHopLimit) return std::nullopt;
  in.take(6);
  IpAddress subject;
  copy_bytes(mutable_bytes_of(subject), in.take(sizeof subject));

  // A message that names no hardware address came from the one that it is about.
  const bool asks = type == ND_NEIGHBOR_SOLICIT;
  Discovery message{asks,
                    {asks ? packet.envelope.source.ip : subject, frame.source},
                    asks ? subject : packet.envelope.destination.ip};
  while (!in.rest().empty()) {
    const uint8_t option = in.u8();
    const size_t size = size_t{8} * in.u8();
    if (size == 0) return std::nullopt;
    const Bytes value = in.take(size - 2);
    if (option == (asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR)) {
      copy_bytes(mutable_bytes_of(message.sender.hardware_address), value);
    }
  }
  if (!in.ok() || subject.is_v4()) return std::nullopt;
  return message;
}

void Discovery::write(std::optional<MacAddress> recipient, FunctionRef<void(Bytes)> emit) const {
  if (sender.address.is_v4()) return write_arp(*this, recipient.value_or(kEveryone), emit);
  write_icmp6(*this, recipient, emit);
}

}  // namespace cordon::packet
