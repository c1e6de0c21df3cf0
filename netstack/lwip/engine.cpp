#include "netstack/lwip/engine.h"

#include <lwip/inet_chksum.h>
#include <lwip/init.h>
#include <lwip/priv/tcp_priv.h>
#include <lwip/prot/icmp.h>
#include <lwip/udp.h>

#include <deque>

#include "netstack/lwip/convert.h"

namespace cordon::net {
namespace {

// What the hooks find behind the interface.
struct Wire {
  Environment& environment;
  std::deque<Packet> packets;
  bool is_muted = false;
};

Wire& wire_of(const netif& interface) { return *static_cast<Wire*>(interface.state); }

template <class Address>
err_t output(netif* interface, pbuf* chain, const Address* /*next_hop*/) {
  if (Wire& wire = wire_of(*interface); !wire.is_muted) wire.packets.emplace_back(*chain);
  return ERR_OK;
}

err_t set_up(netif* interface) {
  interface->output = output<ip4_addr_t>;
  interface->output_ip6 = output<ip6_addr_t>;
  interface->mtu = UINT16_MAX;
  interface->flags = NETIF_FLAG_UP | NETIF_FLAG_LINK_UP;
  interface->ip6_addr_state[0] = IP6_ADDR_PREFERRED;
  return ERR_OK;
}

std::unique_ptr<pbuf, decltype(&pbuf_free)> buffer_with(Bytes bytes) {
  pbuf* buffer = pbuf_alloc(PBUF_TRANSPORT, static_cast<uint16_t>(bytes.size()), PBUF_RAM);
  CHECK(buffer != nullptr && copy_bytes(bytes_in(*buffer), bytes) == bytes.size());
  return {buffer, pbuf_free};
}

}  // namespace

struct Engine::Parts {
  Wire wire;
  netif interface {};
  tcp_pcb* listener = nullptr;
};

Engine::Engine(Environment& environment) : parts_(new Parts{{environment}}) {
  lwip_init();
  netif_default = nullptr;  // It may be another engine's, and lwIP allows only one.
  CHECK(netif_add_noaddr(&parts_->interface, &parts_->wire, set_up, ip_input) != nullptr);
  parts_->listener = tcp_listen(tcp_new_ip_type(IPADDR_TYPE_ANY));
  CHECK(parts_->listener != nullptr);
  tcp_listen_pcbs.pcbs = nullptr;
}

Engine::~Engine() {
  tcp_close(parts_->listener);
  netif_default = nullptr;
}

netif& Engine::select() { return *(netif_default = &parts_->interface); }

void Engine::mute(bool is_muted) { parts_->wire.is_muted = is_muted; }

tcp_pcb& Engine::listener() { return *parts_->listener; }

std::optional<Packet> Engine::next_packet() {
  std::deque<Packet>& packets = parts_->wire.packets;
  if (packets.empty()) return std::nullopt;
  Packet packet = std::move(packets.front());
  packets.pop_front();
  return packet;
}

void Engine::send_udp(const Envelope& envelope, Bytes payload) {
  const ip_addr_t source = to_lwip(envelope.source.ip);
  const ip_addr_t destination = to_lwip(envelope.destination.ip);
  udp_pcb sender{};
  sender.local_ip = source;
  sender.local_port = envelope.source.port;
  sender.ttl = envelope.hop_limit;
  sender.tos = envelope.traffic_class;
  CHECK(sender.local_port != 0);
  CHECK(udp_sendto_if_src(&sender, buffer_with(payload).get(), &destination,
                          envelope.destination.port, &select(), &source) == ERR_OK);
}

void Engine::send_echo(const Envelope& envelope, uint16_t identifier, Bytes message) {
  const ip_addr_t source = to_lwip(envelope.source.ip);
  const ip_addr_t destination = to_lwip(envelope.destination.ip);
  const bool is_v4 = envelope.source.ip.is_v4();
  const uint8_t protocol = is_v4 ? IP_PROTO_ICMP : IP6_NEXTH_ICMP6;

  CHECK(message.size() >= sizeof(icmp_echo_hdr));
  const auto buffer = buffer_with(message);
  auto& header = *static_cast<icmp_echo_hdr*>(buffer->payload);
  header.id = lwip_htons(identifier);
  header.chksum = 0;
  header.chksum =
      is_v4 ? inet_chksum_pbuf(buffer.get())
            : ip_chksum_pseudo(buffer.get(), protocol, buffer->len, &source, &destination);
  netif* interface = &select();
  CHECK(ip_output_if_src(buffer.get(), &source, &destination, envelope.hop_limit,
                         envelope.traffic_class, protocol, interface) == ERR_OK);
}

// lwIP takes only what is sent to an interface's own address, so the interface takes that address.
void Engine::input(const Packet& packet) {
  netif& interface = select();
  const IpAddress destination = packet.envelope().destination.ip;
  (destination.is_v4() ? interface.ip_addr : interface.ip6_addr[0]) = to_lwip(destination);
  ip_input(packet.copy_for_input(), &interface);
}

// The data is only borrowed.
void Engine::input(const Segment& segment) {
  tcp_hdr header{};
  header.src = lwip_htons(segment.envelope.source.port);
  header.dest = lwip_htons(segment.envelope.destination.port);
  header.seqno = lwip_htonl(segment.sequence);
  header.ackno = lwip_htonl(segment.acknowledgement);
  header.wnd = lwip_htons(segment.window);
  header._hdrlen_rsvd_flags = lwip_htons(static_cast<uint16_t>(TCP_HLEN / 4 << 12 | segment.flags));
  pbuf* chain = buffer_with(bytes_of(header)).release();
  if (!segment.data.empty()) {
    CHECK(segment.data.size() <= UINT16_MAX - sizeof header);
    pbuf* data = pbuf_alloc_reference(const_cast<std::byte*>(segment.data.data()),
                                      static_cast<uint16_t>(segment.data.size()), PBUF_REF);
    CHECK(data != nullptr);
    pbuf_cat(chain, data);
  }
  // This is all that lwIP's TCP needs of its IP.
  ip_data.current_netif = ip_data.current_input_netif = &select();
  ip_data.current_iphdr_src = to_lwip(segment.envelope.source.ip);
  ip_data.current_iphdr_dest = to_lwip(segment.envelope.destination.ip);
  tcp_input(chain, ip_data.current_netif);
  ip_data = {};
}

}  // namespace cordon::net

uint32_t cordon_lwip_random() {
  uint32_t number = 0;
  cordon::net::wire_of(*netif_default).environment.fill_random(cordon::mutable_bytes_of(number));
  return number;
}

void cordon_lwip_fail(const char* message, const char* file, int line) {
  cordon::check_failed(message, file, line);
}

// Packets in memory are never lost or late, and netstack/stack times those that leave it.
void tcp_timer_needed() {}
