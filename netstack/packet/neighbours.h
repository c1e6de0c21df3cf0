#pragma once

#include <map>

#include "netstack/endpoints/environment.h"
#include "netstack/packet/discovery.h"

namespace cordon::packet {

// Which hardware address each next hop has. An answer is trusted for half a minute. After that it
// is still used, but using it asks again. So no timer runs unless a question is open.
class Neighbours {
 public:
  static constexpr size_t kCapacity = 1024;

  class Owner {
   public:
    virtual void transmit(Bytes frame) = 0;
    // Call `expire` from this.
    virtual void wake() = 0;

   protected:
    ~Owner() = default;
  };

  Neighbours(net::Environment& environment, const net::Interface& interface, Owner& owner);

  // Tells the link of the interface's addresses, which may have been another's a moment ago.
  void announce();
  // Sends it now, or when the next hop has answered. `source` is the packet's.
  void send(const net::IpAddress& next_hop, const net::IpAddress& source, MutableBytes frame);
  void take(const Discovery& message);
  // Asks again, or gives up and hands back the frames that were waiting.
  void expire(FunctionRef<void(Bytes frame)> fail);

  [[nodiscard]] bool holds_frames() const { return waiting_.amount() != 0; }
  // Not the permanent ones.
  [[nodiscard]] std::vector<net::Neighbour> list() const;

 private:
  struct Entry {
    Charge charge;
    std::optional<net::MacAddress> address;
    Duration heard;
    Duration used;
    uint32_t questions = 0;  // That have had no answer.
    Duration deadline;       // For the last of those.
    net::IpAddress asker;
    std::vector<std::vector<std::byte>> frames;
  };
  using Entries = std::map<net::IpAddress, Entry>;

  [[nodiscard]] bool is_own(const net::IpAddress& address) const;
  [[nodiscard]] net::IpAddress asker_for(const net::IpAddress& next_hop,
                                         const net::IpAddress& source) const;
  Entries::iterator add(const net::IpAddress& address);
  void make_way();
  void hold(Entry& entry, Bytes frame);
  std::vector<std::vector<std::byte>> release(Entry& entry);
  void ask(const net::IpAddress& address, Entry& entry);
  void say(const Discovery& message, std::optional<net::MacAddress> recipient);

  net::Environment& environment_;
  const net::Interface& interface_;
  Owner& owner_;
  Entries entries_;
  Charge waiting_;
  std::unique_ptr<net::Environment::Timer> timer_;
  Duration alarm_ = Duration::forever();
};

}  // namespace cordon::packet
