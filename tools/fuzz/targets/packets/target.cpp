// Frames from a hostile link, into the packet link, the stack and lwIP.
//
// An input is a byte of settings and then steps, each a byte for its kind (`Step`) and its choices:
// a peer sends something, the guest makes a call, or time passes. Beyond memory safety it checks:
//
// - Each frame that the stack sends is well formed, fits the MTU and has the stack's own addresses.
//   Each packet that --pcap would record is well formed too.
// - A TCP stream has the right byte in each place, in both directions.
// - No timer or watch spins.
// - Once the sockets are closed and the peers fall silent, every connection ends and every timer
//   stops. With the stack gone, all memory has been given back to the budget.
#include "netstack/packet/capture.h"
#include "netstack/packet/link.h"
#include "tools/fuzz/targets/packets/guest.h"
#include "tools/fuzz/targets/packets/peers.h"

namespace cordon::fuzz::packets {
namespace {

enum class Step : uint8_t {
  kCall,
  kCarryOn,
  kSegment,
  kDatagram,
  kEcho,
  kError,
  kDiscovery,
  kAnyPacket,
  kAnyFrame,
  kLateFrame,
  kListen,
  kConnect,
  kBind,
  kConfigure,
  kSend,
  kReceive,
  kEnd,
  kWait,
  kJam,
  kSurvey,
  kReplug,
  kRepeat,
};

// Enough to fill the tables of neighbours and of half-open calls.
constexpr size_t kMostRepeats = 1100;
// And a bound on the work of one input, in frames' bytes with a price on each frame.
constexpr uint64_t kMostEffort = 3 << 20;
constexpr uint64_t kEffortOfAFrame = 1024;

class CheckedCapture final : public packet::Capture {
  bool record(Bytes packet) override {
    inspect_packet(packet);
    return true;
  }
};

net::Interface describe(uint32_t mtu) {
  net::Interface interface {
    .name = "eth0", .mtu = mtu, .hardware_address = kOwnStation,
    .addresses = {{kOwnAddresses[0], 16}},
    .routes = {{{on_link4(0), 16}}, {{net::kAny4, 0}, on_link4(254)}}, .neighbours = {
      {kAddresses[0], kPeerStation},
      {kAddresses[1], kPeerStation}
    }
  };
  if (mtu < net::kSmallestMtu6) return interface;
  interface.addresses.push_back({kOwnAddresses[1], 64});
  interface.routes.insert(interface.routes.end(),
                          {{{on_link6(0), 64}}, {{net::kAny6, 0}, kAddresses.back()}});
  return interface;
}

class Run {
 public:
  explicit Run(uint8_t settings)
      : mtu_(std::array<uint32_t, 4>{1500, 552, 1280, 65535}[settings % 4]),
        world_(std::array<uint64_t, 4>{64 << 20, 1 << 20, 300 << 10, 140 << 10}[settings / 4 % 4],
               [this](Bytes frame) { hear(frame); }) {
    if ((settings & 16) != 0) stack_->set_tap(std::make_unique<CheckedCapture>());
    plug_in();
  }

  void play(Script& script) {
    while (!script.rest().empty() && effort_ < kMostEffort) {
      const uint8_t code = script.u8();
      take(static_cast<Step>(code % 32), script);
      // Otherwise the frames wait, and the stack reads several in one turn.
      if (code < 192) world_.run();
    }
  }

  void finish() {
    guest_.close_all();
    world_.set_room(SIZE_MAX);
    world_.run();
    bool is_delivered = false;
    stack_->await_delivery([&] { is_delivered = true; });
    world_.advance(Duration::seconds(3600));
    CHECK(is_delivered && world_.next_deadline() == Duration::forever());
    size_t endpoints_left = 0;
    for (const auto protocol : kProtocols) {
      stack_->list(protocol, [&](const net::Listing& /*listing*/) { ++endpoints_left; });
    }
    CHECK(endpoints_left == 0);
    link_.reset();
    stack_.reset();
    CHECK(world_.memory().used() == 0);
  }

 private:
  static constexpr std::array kProtocols{net::Protocol::kTcp, net::Protocol::kUdp,
                                         net::Protocol::kPing};

  void hear(Bytes frame) {
    effort_ += kEffortOfAFrame + frame.size();
    peers_.hear(inspect_frame(frame, mtu_), guest_.most_written());
  }

  void plug_in() {
    link_.reset();
    auto link = packet::Link::attach(world_, *stack_, describe(mtu_), UniqueFd(World::kSocket));
    CHECK(link.ok() || link.failed_with(ENOMEM));
    if (link.ok()) link_ = link.take();
  }

  void take(Step step, Script& script) {
    switch (step) {
      case Step::kCall: return peers_.call(script);
      case Step::kCarryOn: return peers_.carry_on(script);
      case Step::kSegment: return peers_.send_segment(script);
      case Step::kDatagram: return peers_.send_datagram(script);
      case Step::kEcho: return peers_.send_echo(script);
      case Step::kError: return peers_.send_error(script);
      case Step::kDiscovery: return peers_.send_discovery(script);
      case Step::kAnyPacket: return peers_.send_anything(script);
      case Step::kAnyFrame: return framer_.send_raw(script.bytes());
      case Step::kLateFrame: return framer_.release(script);
      case Step::kListen: return guest_.listen(script);
      case Step::kConnect: return guest_.connect(script);
      case Step::kBind: return guest_.bind(script);
      case Step::kConfigure: return guest_.configure(script);
      case Step::kSend: return guest_.send(script);
      case Step::kReceive: return guest_.receive(script);
      case Step::kEnd: return guest_.end(script);
      case Step::kWait:
        return world_.advance(Duration::microseconds(100) * (1 << script.u8() % 24));
      case Step::kJam: return world_.set_room(script.one_of<size_t, 4>({SIZE_MAX, 0, 1, 5}));
      case Step::kSurvey: return survey();
      case Step::kReplug: return plug_in();
      case Step::kRepeat: return repeat(script);
      default: return script.u8() % 2 == 0 ? peers_.carry_on(script) : peers_.send_segment(script);
    }
  }

  // The step that follows.
  void repeat(Script& script) {
    const size_t code = script.u8();
    const size_t count = std::min<size_t>(code < 252 ? code % 80 : kMostRepeats, repeats_left_);
    const auto step = static_cast<Step>(Script(script).u8() % 32);
    if (step == Step::kRepeat || step == Step::kReplug || step == Step::kSurvey) return;
    repeats_left_ -= count;
    for (size_t round = 1; round <= count && effort_ < kMostEffort; ++round) {
      Script again(script);
      again.round = static_cast<uint16_t>(round);
      again.u8();
      take(step, again);
      world_.run();
      effort_ += received_since_last();
    }
  }

  uint64_t received_since_last() {
    const uint64_t total = stack_->interfaces().back().received.bytes;
    return total - std::min(total, std::exchange(received_, total));
  }

  // As /proc and netlink do.
  void survey() {
    for (const auto protocol : kProtocols) {
      stack_->list(protocol, [](const net::Listing& listing) { CHECK(listing.local.port != 0); });
    }
    for (const net::Interface& interface : stack_->interfaces()) {
      for (const net::Neighbour& neighbour : stack_->neighbours(interface)) {
        CHECK(packet::is_unicast(neighbour.hardware_address));
      }
    }
    stack_->await_delivery([] {});
  }

  uint32_t mtu_;
  World world_;
  Framer framer_{world_};
  Peers peers_{framer_};
  std::unique_ptr<net::Stack> stack_ = net::Stack::create(world_);
  Guest guest_{*stack_, framer_.has_lied};
  std::unique_ptr<packet::Link> link_;
  size_t repeats_left_ = kMostRepeats;
  uint64_t effort_ = 0;
  uint64_t received_ = 0;
};

}  // namespace
}  // namespace cordon::fuzz::packets

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cordon::fuzz::packets;
  Script script(std::as_bytes(std::span(data, size)));
  Run run(script.u8());
  run.play(script);
  run.finish();
  return 0;
}
