#include "netstack/packet/link.h"

#include <algorithm>

#include "netstack/packet/input.h"

namespace cordon::packet {
namespace {

// Then guests get a turn at the kernel lock.
constexpr int kFramesPerTurn = 64;
constexpr size_t kLongestName = 15;

bool is_valid(const net::IpRange& range) {
  return range.prefix <= 8 * range.address.bytes().size();
}

bool is_valid(const net::Interface& interface) {
  const auto suits = [&](const net::IpRange& own) {
    const net::IpAddress& address = own.address;
    return is_valid(own) && !address.is_any() && !address.is_multicast() &&
           (address.is_v4() || interface.mtu >= net::kSmallestMtu6);
  };
  const auto is_usable = [&](const net::RouteRule& rule) { return is_valid(rule.destination); };
  const std::string& name = interface.name;
  return !name.empty() && name.size() <= kLongestName && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/: \t\n\0", 6)) == std::string::npos &&
         interface.mtu >= net::kSmallestMtu && interface.mtu <= UINT16_MAX &&
         is_unicast(interface.hardware_address) &&
         std::all_of(interface.addresses.begin(), interface.addresses.end(), suits) &&
         std::all_of(interface.routes.begin(), interface.routes.end(), is_usable);
}

class EthernetLink final : public Link {
 public:
  EthernetLink(net::Environment& environment, net::Stack& stack, net::Interface interface,
               UniqueFd socket, Charge charge)
      : charge_(std::move(charge)),
        interface_(std::move(interface)),
        device_(environment, std::move(socket)),
        output_(environment, stack, interface_, device_),
        input_(environment, interface_, output_) {}

  Result<void> start() {
    TRY(device_.start([this] { output_.dock().in_turn([this] { serve(); }); }));
    output_.cache().announce();
    return {};
  }

 private:
  void serve() {
    if (device_.has_backlog()) {
      device_.flush();
      if (!device_.has_backlog()) output_.dock().resume();
    }
    for (int count = 0; count < kFramesPerTurn; ++count) {
      const Result<Bytes> frame = device_.receive(buffer_);
      if (!frame.ok()) break;
      input_.take(*frame);
    }
    device_.rearm();
  }

  Charge charge_;
  const net::Interface interface_;
  Device device_;
  Output output_;
  Input input_;
  std::array<std::byte, kLargestFrame> buffer_{};
};

}  // namespace

Result<std::unique_ptr<Link>> Link::attach(net::Environment& environment, net::Stack& stack,
                                           net::Interface interface, UniqueFd socket) {
  if (!is_valid(interface)) return Errno{EINVAL};
  for (const net::Interface& other : stack.interfaces()) {
    if (other.name == interface.name) return Errno{EEXIST};
  }
  Charge charge = TRY(Charge::of(environment.memory(), sizeof(EthernetLink)));
  auto link = std::make_unique<EthernetLink>(environment, stack, std::move(interface),
                                             std::move(socket), std::move(charge));
  TRY(link->start());
  return link;
}

}  // namespace cordon::packet
