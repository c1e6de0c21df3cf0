#include "tools/fuzz/targets/gateway/script.h"

#include <vector>

namespace cordon::fuzz::gateway {

std::string Script::name() {
  constexpr std::array kNames{
      "good.test",
      "evil.test",
      "a.wild.test",
      "wild.test",
      "inner.test",
      "hosted.test",
      "Good.Test.",
      "b.any.test",
      "good.test.evil.test",
      "localhost",
      "guest",
      "single",
      "10.2.0.192.in-addr.arpa",
      "3.2.1.10.in-addr.arpa",
      "192.0.2.10",
      "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa"};
  const uint8_t code = u8();
  const std::string prefix = code >= 224 ? text() : "";
  return prefix + kNames[code % kNames.size()];
}

net::IpAddress Script::address() {
  static const auto kAddresses = [] {
    std::vector<net::IpAddress> all;
    for (const char* text :
         {"192.0.2.10", "2001:db8::10", "203.0.113.7", "198.51.100.9", "10.1.2.3", "10.2.0.1",
          "127.0.0.1", "::1", "169.254.7.7", "fe80::7", "0.0.0.0", "224.0.0.9", "240.1.0.1",
          "64:ff9b::a02:1", "198.19.255.1", "127.0.0.11"}) {
      all.push_back(net::IpAddress::parse(text).value());
    }
    return all;
  }();
  const uint8_t code = u8();
  if (code < 224) return kAddresses[code % kAddresses.size()];
  return net::IpAddress::from_bytes(take(code < 240 ? 4 : 16)).value_or(net::kAny6);
}

uint16_t Script::port() {
  const uint8_t code = u8();
  return code < 240 ? std::array<uint16_t, 8>{443, 80, 7, 5432, 53, 3128, 22, 0}[code % 8] : u16();
}

}  // namespace cordon::fuzz::gateway
