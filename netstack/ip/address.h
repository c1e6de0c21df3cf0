// Internet addresses, and ranges of them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "platform/base/bytes.h"

namespace cordon::net {

// Either kind. An IPv4 address is held as ::ffff:a.b.c.d, so it has one spelling, whichever kind of
// socket names it. The default is IPv6's "::".
struct IpAddress {
  // `number` is in the host's order: 0x7f000001 is 127.0.0.1.
  static constexpr IpAddress v4(uint32_t number) {
    const auto byte = [&](int shift) { return static_cast<uint8_t>(number >> shift); };
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, byte(24), byte(16), byte(8), byte(0)}};
  }
  static constexpr IpAddress v6(const std::array<uint16_t, 8>& groups) {
    IpAddress address;
    for (size_t index = 0; index < groups.size(); ++index) {
      address.octets[2 * index] = static_cast<uint8_t>(groups[index] >> 8);
      address.octets[2 * index + 1] = static_cast<uint8_t>(groups[index]);
    }
    return address;
  }
  // From 4 or 16 bytes in the network's order.
  static std::optional<IpAddress> from_bytes(Bytes bytes);
  // Four decimal numbers, or IPv6's text with no brackets and no zone.
  static std::optional<IpAddress> parse(std::string_view text);

  [[nodiscard]] bool is_v4() const;
  // Each of these knows both kinds.
  [[nodiscard]] bool is_any() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_multicast() const;

  // For an IPv4 address: the inverse of `v4`.
  [[nodiscard]] uint32_t v4_number() const;
  // 4 or 16 bytes of this object, in the network's order.
  [[nodiscard]] Bytes bytes() const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const IpAddress&) const = default;

  std::array<uint8_t, 16> octets{};
};

inline constexpr IpAddress kAny4 = IpAddress::v4(0);
inline constexpr IpAddress kAny6{};
inline constexpr IpAddress kLoopback4 = IpAddress::v4(0x7f000001);
inline constexpr IpAddress kLoopback6 = IpAddress::v6({0, 0, 0, 0, 0, 0, 0, 1});
inline constexpr IpAddress kBroadcast = IpAddress::v4(0xffffffff);

// The addresses of the same kind that share a prefix with `address`.
struct IpRange {
  // The range that holds nothing else.
  static IpRange of(const IpAddress& address);

  [[nodiscard]] bool contains(const IpAddress& other) const;
  [[nodiscard]] bool contains(const IpRange& other) const;
  // `address` with the bits after the prefix cleared.
  [[nodiscard]] IpAddress first() const;
  // For IPv4: with those bits set, which is the network's broadcast address.
  [[nodiscard]] IpAddress last() const;
  [[nodiscard]] std::string text() const;

  auto operator<=>(const IpRange&) const = default;

  IpAddress address;
  uint8_t prefix = 0;  // In bits, of the 32 or the 128.
};

inline constexpr IpRange kLinkLocal6{IpAddress::v6({0xfe80}), 10};

// One end of a conversation. For ping, the port is the echo's identifier.
struct TransportAddress {
  // 192.0.2.1:80 or [2001:db8::1]:80.
  [[nodiscard]] std::string text() const;

  auto operator<=>(const TransportAddress&) const = default;

  IpAddress ip;
  uint16_t port = 0;  // In the host's order.
};

enum class Protocol : uint8_t { kTcp, kUdp, kPing };

}  // namespace cordon::net
