// A netlink socket talks only to the kernel, which answers before the send returns.
#include <poll.h>

#include <linux/netlink.h>

#include <algorithm>
#include <set>

#include "sentry/kernel/task.h"
#include "sentry/mm/cursor_values.h"
#include "sentry/socket/netlink/netlink.h"
#include "sentry/socket/netlink/services.h"
#include "sentry/socket/network.h"

namespace cordon::sentry {
namespace {

using namespace netlink;

constexpr uint64_t kSocketCost = kKiB;
constexpr size_t kSendMargin = 32;  // The part of SO_SNDBUF that a datagram may not fill.
constexpr uint32_t kGroups = 64;

// The ports that are taken. Each protocol has its own.
class Ports {
 public:
  bool claim(int32_t protocol, uint32_t port) { return taken_.emplace(protocol, port).second; }
  void release(int32_t protocol, uint32_t port) { taken_.erase({protocol, port}); }

  // As on Linux: the process's id if that is free, and otherwise a number that is no process's.
  uint32_t claim_any(int32_t protocol, Pid process) {
    auto port = static_cast<uint32_t>(process.value);
    while (!claim(protocol, port)) port = 0x8000'0000 | (++spares_ & 0x3fff'ffff);
    return port;
  }

 private:
  std::set<std::pair<int32_t, uint32_t>> taken_;
  uint32_t spares_ = 0;
};

// A socket in flight may outlast the kernel's subsystems.
struct SharedPorts {
  std::shared_ptr<Ports> ports = std::make_shared<Ports>();
};

SocketAddress to_address(uint32_t port, uint32_t groups) {
  return to_byte_string(NetlinkAddress{.family = AF_NETLINK, .port = port, .groups = groups});
}

Result<NetlinkAddress> parse_address(const SocketAddress& address) {
  const auto parsed = load<NetlinkAddress>(address);
  if (!parsed || parsed->family != AF_NETLINK) return Errno{EINVAL};
  return *parsed;
}

// Linux lets only CAP_NET_ADMIN address another socket or a group.
Result<void> require_kernel(const SocketAddress& address) {
  const NetlinkAddress peer = TRY(parse_address(address));
  if (peer.port != 0 || peer.groups != 0) return Errno{EPERM};
  return {};
}

bool is_switch(int32_t name) {
  constexpr std::array kSwitches{NETLINK_PKTINFO, NETLINK_BROADCAST_ERROR, NETLINK_NO_ENOBUFS,
                                 NETLINK_CAP_ACK, NETLINK_EXT_ACK,         NETLINK_GET_STRICT_CHK};
  return std::find(kSwitches.begin(), kSwitches.end(), name) != kSwitches.end();
}

class NetlinkSocket final : public Socket {
 public:
  NetlinkSocket(std::shared_ptr<Network> network, SocketKind kind, Charge charge)
      : Socket(kind),
        network_(std::move(network)),
        ports_(network_->kernel().subsystem<SharedPorts>().ports),
        charge_(std::move(charge)) {}

  void post(Budget& heap, Bytes bytes);
  void close() override;
  Events poll() override;
  Result<void> bind(Task& task, const SocketAddress& address, uint32_t permissions) override;
  Result<void> connect(Task& task, const SocketAddress& address) override;
  Result<void> shutdown(int32_t /*how*/) override { return Errno{EOPNOTSUPP}; }
  [[nodiscard]] SocketAddress local_address() const override {
    return to_address(port_, static_cast<uint32_t>(groups_));
  }
  [[nodiscard]] Result<SocketAddress> peer_address() const override { return to_address(0, 0); }
  Result<size_t> send(Task& task, Source& source, Outgoing& message) override;
  Result<size_t> receive(Task& task, Sink& sink, Incoming& message) override;
  Result<void> set_option(Task& task, int32_t level, int32_t name, const Source& value) override;
  Result<ByteString> get_option(int32_t level, int32_t name) override;
  [[nodiscard]] Result<size_t> bytes_to_read() const override {
    return queue_.empty() ? 0 : queue_.front().bytes.size();
  }
  [[nodiscard]] size_t bytes_unsent() const override { return 0; }

 private:
  [[nodiscard]] bool has(int32_t name) const { return (switches_ & SocketOptions::bit(name)) != 0; }
  void bind_automatically(const Task& task);
  Result<void> respond(const Task& task, const Request& request);
  void acknowledge(const Request& request, const Result<void>& outcome, Answer& answer) const;

  std::shared_ptr<Network> network_;
  std::shared_ptr<Ports> ports_;
  Charge charge_;
  uint32_t port_ = 0;
  uint64_t groups_ = 0;  // Bit N - 1 for group N. Nothing changes, so they hear nothing.
  uint64_t switches_ = 0;
  std::list<Datagram> queue_;
  uint64_t queue_cost_ = 0;
};

void NetlinkSocket::close() {
  ports_->release(kind().protocol, std::exchange(port_, 0));
  queue_.clear();
}

Events NetlinkSocket::poll() {
  Events events = kWritable | POLLWRBAND;
  if (has_error()) events |= kError;
  if (!queue_.empty()) events |= kReadable;
  return events;
}

void NetlinkSocket::bind_automatically(const Task& task) {
  if (port_ == 0) port_ = ports_->claim_any(kind().protocol, task.process().pid());
}

Result<void> NetlinkSocket::bind(Task& task, const SocketAddress& address,
                                 uint32_t /*permissions*/) {
  const NetlinkAddress wanted = TRY(parse_address(address));
  if (wanted.port != port_) {
    if (port_ != 0) return Errno{EINVAL};
    if (!ports_->claim(kind().protocol, wanted.port)) return Errno{EADDRINUSE};
    port_ = wanted.port;
  }
  bind_automatically(task);
  groups_ = (groups_ & ~uint64_t{UINT32_MAX}) | wanted.groups;
  return {};
}

Result<void> NetlinkSocket::connect(Task& task, const SocketAddress& address) {
  if (load<sa_family_t>(address) == sa_family_t{AF_UNSPEC}) return {};
  TRY(require_kernel(address));
  bind_automatically(task);
  return {};
}

Result<size_t> NetlinkSocket::send(Task& task, Source& source, Outgoing& message) {
  const size_t size = source.remaining();
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  if (size == 0) return Errno{ENODATA};
  if (!message.destination.empty()) TRY(require_kernel(message.destination));
  bind_automatically(task);
  if (size > options_.send_buffer - kSendMargin) return Errno{EMSGSIZE};

  const auto charge = Charge::of(task.kernel().heap(), size);
  if (!charge.ok()) return Errno{ENOBUFS};
  ByteString sent(size);
  if (TRY(source.peek(sent)) < size) return Errno{EFAULT};
  source.skip(size);

  Bytes rest = sent;
  while (auto request = Request::parse(rest)) {
    request->is_strict = has(NETLINK_GET_STRICT_CHK);
    if (const auto answered = respond(task, *request); !answered.ok()) {
      // The rest have no room either. It is the next receive that hears of the loss.
      if (!has(NETLINK_NO_ENOBUFS)) set_error(answered.error());
      break;
    }
    rest = rest.subspan(std::min(align_up(request->header.size, kAlignment), rest.size()));
    // Each may be a dump of every socket, and there may be thousands.
    if (!rest.empty()) unlocked(task, [] {});
    if (task.is_killed()) break;
  }
  return size;
}

// A dump is made whole, so that it shows one moment. The queue thus holds at most SO_RCVBUF and one
// answer.
Result<void> NetlinkSocket::respond(const Task& task, const Request& request) {
  if (queue_cost_ > options_.receive_buffer) return Errno{ENOBUFS};
  const NetlinkHeader& header = request.header;
  const bool is_question = (header.flags & NLM_F_REQUEST) != 0 && header.type >= NLMSG_MIN_TYPE;
  const auto serve = kind().protocol == NETLINK_ROUTE ? serve_route : serve_sock_diag;

  Answer answer(task.kernel().heap(), header.sequence, port_);
  const auto outcome = is_question ? serve(task, *network_, request, answer) : Result<void>();
  if (outcome.ok() && is_question && request.is_dump()) {
    answer.end_dump();
  } else if (!outcome.ok() || (header.flags & NLM_F_ACK) != 0) {
    acknowledge(request, outcome, answer);
  }

  auto datagrams = TRY(answer.take());
  if (datagrams.empty()) return {};
  for (const Datagram& datagram : datagrams) queue_cost_ += datagram.charge.amount();
  queue_.splice(queue_.end(), datagrams);
  changes().notify(kReadable);
  return {};
}

void NetlinkSocket::post(Budget& heap, Bytes bytes) {
  auto charge = Charge::of(heap, 2 * sizeof(Datagram) + bytes.size());
  if (!charge.ok() || queue_cost_ > options_.receive_buffer) return;
  queue_cost_ += charge->amount();
  queue_.push_back({.bytes = {bytes.begin(), bytes.end()}, .charge = charge.take()});
  changes().notify(kReadable);
}

// An error quotes the whole request, unless the socket has asked for only the header.
void NetlinkSocket::acknowledge(const Request& request, const Result<void>& outcome,
                                Answer& answer) const {
  if (!outcome.ok()) answer.clear();
  Message verdict(NLMSG_ERROR,
                  NetlinkVerdict{outcome.ok() ? 0 : -outcome.error().code, request.header});
  const bool is_capped = outcome.ok() || has(NETLINK_CAP_ACK);
  if (!is_capped) verdict.append(request.payload);
  answer.reply(verdict, is_capped ? NLM_F_CAPPED : 0);
}

Result<size_t> NetlinkSocket::receive(Task& /*task*/, Sink& sink, Incoming& message) {
  if ((message.flags & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  TRY(take_error());
  if (queue_.empty()) return Errno{EAGAIN};

  const Bytes bytes = queue_.front().bytes;
  const size_t size = std::min(bytes.size(), sink.remaining());
  const bool copied = sink.put(bytes).value_or(0) == size;
  message.cut_off = bytes.size() - size;
  message.origin = to_address(0, 0);
  if (options_.has(SO_PASSCRED)) message.ancillary.credentials = {{}, 0, 0};
  if (has(NETLINK_PKTINFO)) {
    constexpr uint32_t kNoGroup = 0;
    message.ancillary.others = {{SOL_NETLINK, NETLINK_PKTINFO, to_byte_string(kNoGroup)}};
  }
  if ((message.flags & MSG_PEEK) == 0) {
    queue_cost_ -= queue_.front().charge.amount();
    queue_.pop_front();
  }
  if (!copied) return Errno{EFAULT};
  return size;
}

Result<void> NetlinkSocket::set_option(Task& task, int32_t level, int32_t name,
                                       const Source& value) {
  if (level == SOL_SOCKET) return Socket::set_option(task, level, name, value);
  if (level != SOL_NETLINK) return Errno{ENOPROTOOPT};
  // Linux takes a value that is too short for 0.
  const uint32_t number = value.remaining() < sizeof number ? 0 : TRY(peek_value<uint32_t>(value));
  const auto set = [](uint64_t& bits, uint64_t bit, bool on) {
    bits = on ? bits | bit : bits & ~bit;
  };
  if (name == NETLINK_ADD_MEMBERSHIP || name == NETLINK_DROP_MEMBERSHIP) {
    if (number == 0 || number > kGroups) return Errno{EINVAL};
    set(groups_, uint64_t{1} << (number - 1), name == NETLINK_ADD_MEMBERSHIP);
    return {};
  }
  if (!is_switch(name)) return Errno{ENOPROTOOPT};
  set(switches_, SocketOptions::bit(name), number != 0);
  return {};
}

Result<ByteString> NetlinkSocket::get_option(int32_t level, int32_t name) {
  if (level == SOL_SOCKET) return Socket::get_option(level, name);
  if (level != SOL_NETLINK) return Errno{ENOPROTOOPT};
  if (name == NETLINK_LIST_MEMBERSHIPS) return to_byte_string(groups_);
  if (!is_switch(name)) return Errno{ENOPROTOOPT};
  return to_byte_string(int32_t{has(name)});
}

}  // namespace

Result<SocketRef> create_netlink_socket(const Task& task, SocketKind kind) {
  if (kind.type != SOCK_RAW && kind.type != SOCK_DGRAM) return Errno{ESOCKTNOSUPPORT};
  if (kind.protocol != NETLINK_ROUTE && kind.protocol != NETLINK_SOCK_DIAG) {
    return Errno{EPROTONOSUPPORT};
  }
  auto charge = TRY(Charge::of(task.kernel().heap(), kSocketCost));
  return std::make_shared<NetlinkSocket>(Network::of(task), kind, std::move(charge));
}

void post_to_netlink(Socket& socket, Budget& heap, Bytes bytes) {
  static_cast<NetlinkSocket&>(socket).post(heap, bytes);
}

}  // namespace cordon::sentry
