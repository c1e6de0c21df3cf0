#pragma once

#include "netstack/endpoints/carrier.h"
#include "netstack/packet/device.h"
#include "netstack/packet/neighbours.h"

namespace cordon::packet {

// The way out of a link: from segments and datagrams to frames.
class Output final : public net::Carrier, private Neighbours::Owner {
 public:
  // Attaches the interface, which outlives this as the device does.
  Output(net::Environment& environment, net::Stack& stack, const net::Interface& interface,
         Device& device);

  net::Dock& dock() { return *dock_; }
  Neighbours& cache() { return neighbours_; }

  // The link's own answers go back to the station that asked. They need no route, and strangers
  // cannot make them wait anywhere.
  void answer(const net::MacAddress& station, const net::Segment& segment);
  // `header` is an ICMP one.
  void answer(const net::MacAddress& station, const net::Envelope& envelope, MutableBytes header,
              Bytes data);

  void send(const net::Route& route, const net::Segment& segment, uint16_t segment_size) override;
  void send(const net::Route& route, net::Protocol protocol, const net::Envelope& envelope,
            Bytes payload) override;
  [[nodiscard]] bool is_congested() const override { return device_.has_backlog(); }
  [[nodiscard]] bool is_drained() const override;
  [[nodiscard]] std::vector<net::Neighbour> neighbours() const override {
    return neighbours_.list();
  }

 private:
  void transmit(Bytes frame) override;
  void wake() override;

  void write(Parcel parcel, FunctionRef<void(MutableBytes)> emit);
  void send_to(const net::MacAddress& station, const Parcel& parcel);
  void send_by(const net::Route& route, const Parcel& parcel);

  net::Environment& environment_;
  const net::Interface& interface_;
  Device& device_;
  Neighbours neighbours_;
  std::unique_ptr<net::Dock> dock_;
  std::array<std::byte, kLargestFrame> buffer_{};
};

}  // namespace cordon::packet
