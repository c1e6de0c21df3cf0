#include "netstack/ip/address.h"

#include <arpa/inet.h>

#include <algorithm>

namespace cordon::net {
namespace {

constexpr size_t kV4Size = 4;
constexpr size_t kV4Offset = 12;

}  // namespace

std::optional<IpAddress> IpAddress::from_bytes(Bytes bytes) {
  if (bytes.size() != kV4Size && bytes.size() != sizeof(IpAddress)) return std::nullopt;
  IpAddress address = kAny4;
  copy_bytes(mutable_bytes_of(address).last(bytes.size()), bytes);
  return address;
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  IpAddress address = kAny4;
  if (inet_pton(AF_INET, terminated.c_str(), &address.octets[kV4Offset]) == 1) return address;
  if (inet_pton(AF_INET6, terminated.c_str(), address.octets.data()) == 1) return address;
  return std::nullopt;
}

bool IpAddress::is_v4() const {
  return std::equal(octets.begin(), octets.begin() + kV4Offset, kAny4.octets.begin());
}

bool IpAddress::is_any() const { return *this == kAny4 || *this == kAny6; }

bool IpAddress::is_loopback() const {
  return is_v4() ? octets[kV4Offset] == 127 : *this == kLoopback6;
}

bool IpAddress::is_multicast() const {
  return is_v4() ? (octets[kV4Offset] & 0xf0) == 0xe0 : octets[0] == 0xff;
}

uint32_t IpAddress::v4_number() const {
  return ntohl(load<uint32_t>(bytes_of(octets), kV4Offset).value_or(0));
}

Bytes IpAddress::bytes() const { return bytes_of(octets).subspan(is_v4() ? kV4Offset : 0); }

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes().data(), text.data(), text.size());
}

IpRange IpRange::of(const IpAddress& address) {
  return {address, static_cast<uint8_t>(8 * address.bytes().size())};
}

bool IpRange::contains(const IpAddress& other) const {
  return other.is_v4() == address.is_v4() && IpRange{other, prefix}.first() == first();
}

bool IpRange::contains(const IpRange& other) const {
  return other.prefix >= prefix && contains(other.address);
}

IpAddress IpRange::first() const {
  IpAddress masked = address;
  size_t kept = prefix + (address.is_v4() ? 8 * kV4Offset : 0);
  for (uint8_t& octet : masked.octets) {
    const size_t bits = std::min<size_t>(kept, 8);
    octet &= static_cast<uint8_t>(0xff00 >> bits);
    kept -= bits;
  }
  return masked;
}

IpAddress IpRange::last() const {
  return IpAddress::v4(address.v4_number() | ~IpRange{kBroadcast, prefix}.first().v4_number());
}

std::string IpRange::text() const { return address.text() + '/' + std::to_string(prefix); }

std::string TransportAddress::text() const {
  return (ip.is_v4() ? ip.text() : '[' + ip.text() + ']') + ':' + std::to_string(port);
}

}  // namespace cordon::net
