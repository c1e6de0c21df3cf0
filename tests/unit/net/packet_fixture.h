// Two stacks, each with a packet link, on a wire that takes time and may lose, repeat or reorder.
#pragma once

#include <sys/socket.h>

#include "netstack/packet/checksum.h"
#include "netstack/packet/link.h"
#include "netstack/packet/tcp_header.h"
#include "platform/base/host_io.h"
#include "tests/unit/net/stack_fixture.h"

namespace cordon::packet {

using net::IpAddress;
using net::Segment;
using net::TcpRef;
using net::TcpState;
using net::TransportAddress;
using FrameBytes = std::vector<std::byte>;

inline IpAddress ip(std::string_view text) { return IpAddress::parse(text).value(); }
constexpr Duration ms(int64_t count) { return Duration::milliseconds(count); }
constexpr Duration seconds(int64_t count) { return Duration::seconds(count); }

inline std::optional<IpPacket> packet_in(Bytes frame) {
  const Frame parsed = Frame::parse(frame).value();
  return parsed.type != kArpFrame ? IpPacket::parse(parsed.payload) : std::nullopt;
}

inline std::optional<Segment> segment_in(Bytes frame) {
  const auto packet = packet_in(frame);
  return packet && packet->protocol == kTcp ? parse_segment(*packet) : std::nullopt;
}

// No part of it is like another.
inline std::string pattern(size_t size) {
  std::string text;
  for (size_t number = 0; text.size() < size; ++number) text += std::to_string(number) + ' ';
  text.resize(size);
  return text;
}

// Of a frame whose sender has left that for later.
inline void finish_checksum(FrameBytes& frame) {
  const Offload offload = load<Offload>(frame).value();
  if (offload.flags != Offload::kNeedsChecksum) return;
  const MutableBytes covered = std::span(frame).subspan(sizeof offload + offload.checksum_start);
  const uint16_t value = Checksum().add(covered).complement();
  Writer(covered.subspan(offload.checksum_offset)).u16(value != 0 ? value : UINT16_MAX);
  copy_bytes(frame, bytes_of(Offload{}));
}

class PacketTest : public net::StackTest {
 protected:
  struct Station {
    net::Stack* stack;
    net::Interface interface;
    UniqueFd socket;  // The wire's end.
    std::unique_ptr<Link> link;
    std::vector<FrameBytes> sent;  // While `records`.
    bool is_jammed = false;        // The wire does not read.
  };

  struct Pair {
    TcpRef near;
    TcpRef far;
  };

  // 10.0.0.N and fd00::N, with the other as its router.
  static net::Interface describe(uint8_t number) {
    const auto v4 = [](uint8_t last) { return IpAddress::v4(0x0a000000 + last); };
    const auto v6 = [](uint8_t last) { return IpAddress::v6({0xfd00, 0, 0, 0, 0, 0, 0, last}); };
    const uint8_t other = number == 1 ? 2 : 1;
    return {.name = "eth0",
            .mtu = 1500,
            .hardware_address = {2, 0, 0, 0, 0, number},
            .addresses = {{v4(number), 24}, {v6(number), 64}},
            .routes = {{{v4(0), 24}}, {{v6(0), 64}}, {{net::kAny4, 0}, v4(other)}}};
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): each run is the same.
  explicit PacketTest(uint64_t memory_limit = 1 << 30) : StackTest(memory_limit) {
    // To search further than each run's one seed, use --gtest_shuffle --gtest_repeat=N.
    if (GTEST_FLAG_GET(shuffle)) random.seed(testing::UnitTest::GetInstance()->random_seed());
    plug_in(near);
    plug_in(far);
    run(ms(10));
  }
  ~PacketTest() override { close_all(); }

  // In place of the link that it had.
  void plug_in(Station& station) {
    std::array<int, 2> ends{};
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) == 0);
    station.link.reset();
    station.socket = UniqueFd(ends[0]);
    station.link =
        Link::attach(environment, *station.stack, station.interface, UniqueFd(ends[1])).take();
  }

  // Lets time pass until `is_done`, or else for `limit`.
  bool run_until(FunctionRef<bool()> is_done, Duration limit = seconds(30)) {
    const Duration end = environment.now() + limit;
    for (bool is_over = false;;) {
      if (is_done()) return true;
      if (carry()) continue;
      if (is_over) return false;
      const Duration arrival = travelling_.empty() ? end : travelling_.begin()->first;
      const Duration next = std::min({end, arrival, environment.next_deadline()});
      environment.advance(next - environment.now());
      is_over = next == end;
    }
  }
  void run(Duration time) {
    run_until([] { return false; }, time);
  }
  // How long it took to hold.
  Duration time_until(FunctionRef<bool()> is_done) {
    const Duration start = environment.now();
    return run_until(is_done, seconds(10000)) ? environment.now() - start : Duration::forever();
  }

  void inject(Station& to, Bytes frame) {
    host::write(to.socket.get(), frame).take();
    environment.run_ready();
  }
  // From a station that is not there.
  std::vector<FrameBytes> forge(const Parcel& parcel) {
    std::vector<FrameBytes> frames;
    write_frames(parcel, kStranger, buffer_, [&](MutableBytes frame) {
      set_destination(frame, near.interface.hardware_address);
      finish_checksum(frames.emplace_back(frame.begin(), frame.end()));
    });
    return frames;
  }
  FrameBytes forge(const Segment& segment) {
    std::array<std::byte, kLongestTcpHeader> header{};
    const Parcel parcel{segment.envelope, kTcp, write_tcp_header(segment, header),
                        segment.data,     0,    UINT16_MAX};
    return forge(parcel).front();
  }
  std::vector<FrameBytes> forge_udp(const net::Envelope& envelope, std::string_view text,
                                    uint32_t identifier = 1) {
    std::array<std::byte, 8> header{};
    Writer(header).u16(envelope.source.port).u16(envelope.destination.port).u16(8 + text.size());
    return forge({.envelope = envelope,
                  .protocol = kUdp,
                  .header = header,
                  .data = text_bytes(text),
                  .mtu = 1500,
                  .identifier = identifier});
  }
  // An ICMP error about a frame that `near` has sent.
  FrameBytes forge_error(Bytes about, uint8_t type, uint8_t code, uint32_t detail = 0) {
    const IpAddress own = packet_in(about).value().envelope.source.ip;
    const Bytes quote = Frame::parse(about).value().payload;
    std::array<std::byte, 8> header{};
    Writer(header).u8(type).u8(code).u16(0).u32(detail);
    const net::Envelope envelope{{ip(own.is_v4() ? "10.0.0.9" : "fd00::9")}, {own}};
    return forge({envelope, icmp_for(own), header, quote.first(std::min<size_t>(quote.size(), 96))})
        .front();
  }

  TcpRef listen_at(Station& station, uint16_t port, uint32_t backlog = 16) {
    TcpRef listener = keep(station.stack->open_tcp(net::kAny6).take());
    listener->configure({.reuse_address = true});
    listener->bind({net::kAny6, port}).take();
    listener->listen(backlog).take();
    return listener;
  }
  net::DatagramRef udp_at(Station& station, uint16_t port) {
    auto endpoint = keep(station.stack->open_datagram(net::Protocol::kUdp, net::kAny6).take());
    endpoint->bind({net::kAny6, port}).take();
    return endpoint;
  }
  Pair connect(std::string_view address = "10.0.0.2") {
    const TcpRef listener = listen_at(far, 80);
    const TcpRef caller = calling({ip(address), 80});
    CHECK(run_until([&] { return listener->statistics().waiting_connections != 0; }));
    Pair pair{caller, accept(listener)};
    close(listener);
    return pair;
  }
  // Gives what has arrived.
  std::string transfer(const TcpRef& from, const TcpRef& to, std::string_view text) {
    std::string arrived;
    const size_t size = text.size();
    run_until([&] {
      text.remove_prefix(write(*from, text));
      arrived += read(*to);
      return arrived.size() >= size;
    });
    return arrived;
  }

  static constexpr net::MacAddress kStranger{2, 0, 0, 0, 0, 9};

  std::unique_ptr<net::Stack> far_stack = net::Stack::create(environment);
  Station near{stack.get(), describe(1)};
  Station far{far_stack.get(), describe(2)};

  // What the wire does. The chances are in thousandths.
  Duration delay = ms(1);
  uint32_t loss = 0;
  uint32_t repetition = 0;
  uint32_t reordering = 0;
  bool is_virtual =
      false;  // As a veth does, it leaves frames uncut and their checksums unfinished.
  bool records = false;
  // It may change the frame, and says whether that goes on.
  std::function<bool(Station& from, FrameBytes& frame)> filter;
  std::minstd_rand random;

 private:
  // Says whether anything moved.
  bool carry() {
    environment.run_ready();
    bool has_moved = false;
    for (Station* station : {&near, &far}) {
      while (!station->is_jammed) {
        const Result<size_t> size = host::read(station->socket.get(), buffer_);
        if (!size.ok()) break;
        cut(*station, FrameBytes(buffer_.begin(), buffer_.begin() + static_cast<ptrdiff_t>(*size)));
        has_moved = true;
      }
    }
    while (!travelling_.empty() && travelling_.begin()->first <= environment.now()) {
      const auto entry = travelling_.extract(travelling_.begin());
      if (entry.mapped().first->link) inject(*entry.mapped().first, entry.mapped().second);
      has_moved = true;
    }
    return has_moved;
  }

  void cut(Station& from, FrameBytes bytes) {
    const Frame frame = Frame::parse(bytes).value();
    if (is_virtual || frame.offload.cutting == 0) return launch(from, std::move(bytes));
    const Segment whole = segment_in(bytes).value();
    for (size_t offset = 0; offset < whole.data.size(); offset += frame.offload.piece_size) {
      Segment piece = whole;
      piece.sequence += offset;
      piece.data = whole.data.subspan(offset);
      if (piece.data.size() > frame.offload.piece_size) {
        piece.data = piece.data.first(frame.offload.piece_size);
        piece.flags = Segment::kAck;
      }
      FrameBytes made = forge(piece);
      Writer out(made);
      Frame{{}, frame.destination, frame.source, frame.type}.write_headers(out);
      launch(from, std::move(made));
    }
  }

  void launch(Station& from, FrameBytes frame) {
    if (!is_virtual) {
      finish_checksum(frame);
      EXPECT_LE(Frame::parse(frame).value().payload.size(), from.interface.mtu);
    }
    if (records) from.sent.push_back(frame);
    const auto happens = [&](uint32_t chance) { return random() % 1000 < chance; };
    if ((filter && !filter(from, frame)) || happens(loss)) return;
    Station* to = &from == &near ? &far : &near;
    const Duration arrival = environment.now() + (happens(reordering) ? delay * 2 : delay);
    if (happens(repetition)) travelling_.emplace(arrival + delay, std::pair(to, frame));
    travelling_.emplace(arrival, std::pair(to, std::move(frame)));
  }

  std::multimap<Duration, std::pair<Station*, FrameBytes>> travelling_;
  FrameBytes buffer_ = FrameBytes(kLargestFrame);
};

}  // namespace cordon::packet
