#include "sentry/control/links.h"

#include "netstack/gateway/link/link.h"
#include "netstack/packet/capture.h"
#include "netstack/packet/link.h"
#include "platform/base/channel.h"
#include "sentry/kernel/blocking.h"
#include "sentry/kernel/kernel.h"
#include "sentry/socket/inet/sysctls.h"
#include "sentry/socket/network.h"

namespace cordon::sentry {
namespace {

constexpr Duration kTimeToClose = Duration::seconds(1);
constexpr Duration kNap = Duration::milliseconds(2);

bool has_open_connection(const net::Stack& stack) {
  bool found = false;
  stack.list(net::Protocol::kTcp, [&](const net::Listing& one) {
    found |= (one.state == net::TcpState::kEstablished || one.state == net::TcpState::kCloseWait) &&
             !stack.route(one.remote.ip).value_or({}).is_local;
  });
  return found;
}

// It waits for the launcher, so that the record has no gaps.
class ChannelTap final : public packet::Capture {
 public:
  ChannelTap(Kernel& kernel, UniqueFd socket) : kernel_(kernel), channel_(std::move(socket)) {}

 private:
  bool record(Bytes packet) override {
    const control::AttachCapture::Stamp stamp = kernel_.realtime().in_nanoseconds();
    message_.resize(sizeof stamp + packet.size());
    packet::Writer(message_).put(bytes_of(stamp)).put(packet);
    return channel_.send(message_).ok();
  }

  Kernel& kernel_;
  Channel channel_;
  std::vector<std::byte> message_;
};

}  // namespace

struct Links::Gateway : std::enable_shared_from_this<Gateway> {
  // Linux never interrupts bind or listen. So after a signal, or if the launcher is held up, the
  // call succeeds, and the host's port follows.
  Result<Network::Claim> claim(Task& task, const net::Service& service, Duration now) {
    constexpr Duration kPatience = Duration::seconds(10);
    link->reserve(service);
    Network::Claim claim(nullptr, [self = shared_from_this(), service](void* /*none*/) {
      self->link->release(service);
    });
    const auto is_answered = [&] { return !link->status(service).failed_with(EAGAIN); };
    if (wait_until(task, answers, kAnyEvent, is_answered, now + kPatience).ok()) {
      TRY(link->status(service));
    }
    return claim;
  }

  WaitQueue answers;
  std::unique_ptr<gateway::Link> link;
};

Links::Links(Kernel& kernel, uint64_t descriptor_limit, Send send)
    : kernel_(kernel),
      descriptor_limit_(descriptor_limit),
      send_(std::move(send)),
      network_(Network::of(kernel)),
      sysctls_(network_->sysctls),
      closing_alarm_(kernel, [this] { await_delivery(); }) {
  network_->on_unreachable = [this](net::TransportAddress destination) {
    if (!std::exchange(has_wanted_outside_, true)) send_(control::OutsideWanted{destination});
  };
}

Links::~Links() {
  network_->on_unreachable = nullptr;
  network_->claim_host_port = nullptr;
  network_->stack().await_delivery(nullptr);
  network_->stack().set_tap(nullptr);
}

Result<void> Links::handle(control::NetworkRequest request, std::vector<UniqueFd> handles) {
  if (handles.size() != 1) return Errno{EINVAL};
  return std::visit(
      [&](auto& body) { return this->carry_out(std::move(body), std::move(handles[0])); }, request);
}

Result<void> Links::carry_out(control::AttachGateway request, UniqueFd socket) {
  if (gateway_) return Errno{EINVAL};
  const auto made = std::make_shared<Gateway>();
  gateway::Link::Options options{std::move(request.loopback), descriptor_limit_, request.scope,
                                 std::move(request.interfaces),
                                 [&answers = made->answers] { answers.notify(); }};
  made->link = TRY(
      gateway::Link::attach(*network_, network_->stack(), std::move(socket), std::move(options)));
  gateway_ = made;
  network_->on_unreachable = nullptr;
  if (request.scope == gateway::Scope::kPolicy) return {};
  sysctls_.first_unprivileged_port =
      std::max<uint32_t>(sysctls_.first_unprivileged_port, request.first_unprivileged_port);
  network_->claim_host_port = [this](Task& task, const net::Service& service) {
    return gateway_->claim(task, service, network_->now());
  };
  return {};
}

Result<void> Links::carry_out(control::AttachInterface request, UniqueFd socket) {
  interfaces_.push_back(TRY(packet::Link::attach(*network_, network_->stack(),
                                                 std::move(request.interface), std::move(socket))));
  return {};
}

Result<void> Links::carry_out(control::AwaitDelivery /*request*/, UniqueFd socket) {
  delivery_ = std::move(socket);
  closing_deadline_ = network_->now() + kTimeToClose;
  await_delivery();
  return {};
}

Result<void> Links::carry_out(control::AttachCapture /*request*/, UniqueFd socket) {
  network_->stack().set_tap(std::make_unique<ChannelTap>(kernel_, std::move(socket)));
  return {};
}

// The container's other processes are being killed just now. Their peers are owed a FIN too.
void Links::await_delivery() {
  if (network_->now() < closing_deadline_ && has_open_connection(network_->stack())) {
    return closing_alarm_.set(network_->now() + kNap);
  }
  network_->stack().await_delivery([this] { delivery_.reset(); });
}

}  // namespace cordon::sentry
