#include "netstack/gateway/policy/address_class.h"

namespace cordon::gateway {
namespace {

using net::IpAddress;
using net::IpRange;
using enum AddressClass;

constexpr IpRange v4(const std::array<uint8_t, 4>& octets, uint8_t prefix) {
  uint32_t number = 0;
  for (const uint8_t octet : octets) number = number << 8 | octet;
  return {IpAddress::v4(number), prefix};
}

constexpr IpRange v6(const std::array<uint16_t, 8>& groups, uint8_t prefix) {
  return {IpAddress::v6(groups), prefix};
}

// The longest prefix wins.
constexpr auto kBlocks = std::to_array<AddressBlock>({
    {v4({}, 0), kPublic},
    {v4({0}, 8), kUnusable},  // Linux takes 0.0.0.0 to mean the host itself.
    {v4({10}, 8), kPrivate},
    {v4({100, 64}, 10), kPrivate},               // Carriers' NAT, and overlay networks.
    {v4({100, 100, 100, 200}, 32), kLinkLocal},  // Alibaba's metadata.
    {v4({127}, 8), kPrivate},
    {v4({168, 63, 129, 16}, 32), kLinkLocal},  // Azure's host agent.
    {v4({169, 254}, 16), kLinkLocal},
    {v4({172, 16}, 12), kPrivate},
    {v4({192, 0, 0}, 24), kPrivate},         // Protocol assignments.
    {v4({192, 0, 0, 192}, 32), kLinkLocal},  // Oracle's metadata.
    {v4({192, 168}, 16), kPrivate},
    {v4({198, 18}, 15), kPrivate},  // Benchmarks.
    {v4({224}, 4), kUnusable},
    {v4({240}, 4), kPrivate},  // Reserved, and so used inside some clusters.
    {v4({255, 255, 255, 255}, 32), kUnusable},

    // Only 2000::/3 has been given out for the internet.
    {v6({}, 3), kPrivate},
    {v6({0x2000}, 3), kPublic},
    {v6({0x4000}, 2), kPrivate},
    {v6({0x8000}, 1), kPrivate},
    {v6({}, 128), kUnusable},
    {v6({0, 0, 0, 0, 0, 0, 0, 1}, 128), kPrivate},
    {v6({0x64, 0xff9b}, 96), kPublic},                                  // NAT64.
    {v6({0x2001, 2}, 48), kPrivate},                                    // Benchmarks.
    {v6({0xfc00}, 7), kPrivate},                                        // Unique local.
    {v6({0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42}, 128), kLinkLocal},         // Scaleway's metadata.
    {v6({0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe}, 128), kLinkLocal},  // Oracle's.
    {v6({0xfd00, 0xec2}, 64), kLinkLocal},                              // Amazon's.
    {v6({0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1}, 128), kLinkLocal},     // Akamai's.
    {v6({0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254}, 128), kLinkLocal},        // Google's.
    {v6({0xfe80}, 10), kLinkLocal},
    {v6({0xfec0}, 10), kPrivate},  // Site-local.
    {v6({0xff00}, 8), kUnusable},
});

// A way to write an IPv4 address inside an IPv6 one, which a router on the way may unwrap. The
// mapped form is not here, as IpAddress does not tell it from IPv4.
struct Embedding {
  IpRange range;
  uint8_t offset = 0;  // In bytes.
  bool is_inverted = false;
};

constexpr auto kEmbeddings = std::to_array<Embedding>({
    {v6({}, 96), 12},                       // Compatible.
    {v6({0, 0, 0, 0, 0xffff, 0}, 96), 12},  // Translated.
    {v6({0x64, 0xff9b}, 96), 12},           // NAT64.
    {v6({0x64, 0xff9b, 1}, 48), 12},        // A site's own NAT64.
    {v6({0x2002}, 16), 2},                  // 6to4.
    {v6({0x2001, 0}, 32), 4},               // Teredo's server,
    {v6({0x2001, 0}, 32), 12, true},        // and its client.
});

AddressBlock listed_block_of(const IpAddress& address) {
  std::optional<AddressBlock> best;
  for (const AddressBlock& block : kBlocks) {
    const bool is_narrower = !best || block.range.prefix > best->range.prefix;
    if (is_narrower && block.range.contains(address)) best = block;
  }
  return best.value_or(AddressBlock{IpRange::of(address), kUnusable});
}

// The block of the IPv4 address within `address`, written in the same way.
AddressBlock embedded_block_of(const IpAddress& address, const Embedding& embedding) {
  uint32_t number = 0;
  for (size_t index = 0; index < sizeof(number); ++index) {
    number = number << 8 | address.octets.at(embedding.offset + index);
  }
  const AddressBlock inner =
      listed_block_of(IpAddress::v4(embedding.is_inverted ? ~number : number));
  const auto prefix = static_cast<uint8_t>(8 * embedding.offset + inner.range.prefix);
  return {{IpRange{address, prefix}.first(), prefix}, inner.kind};
}

}  // namespace

AddressBlock block_of(const IpAddress& address) {
  AddressBlock block = listed_block_of(address);
  // ::1 only looks like the compatible form of 0.0.0.1.
  if (address.is_loopback()) return block;
  for (const Embedding& embedding : kEmbeddings) {
    if (!embedding.range.contains(address)) continue;
    const AddressBlock inner = embedded_block_of(address, embedding);
    if (inner.kind > block.kind) block = inner;
  }
  return block;
}

}  // namespace cordon::gateway
