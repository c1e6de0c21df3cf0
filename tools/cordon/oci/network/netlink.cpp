#include "tools/cordon/oci/network/netlink.h"

#include <sys/socket.h>

#include <linux/netlink.h>

#include "platform/base/host_io.h"

namespace cordon::oci {
namespace {

// The kernel fills no more than this at a time.
constexpr size_t kPacketSize = 32 << 10;
constexpr int kTriesToList = 5;

constexpr size_t padded(size_t size) { return (size + 3) & ~size_t{3}; }

Bytes after(Bytes bytes, size_t size) {
  return bytes.subspan(std::min(padded(size), bytes.size()));
}

}  // namespace

Bytes Attributes::find(uint16_t type) const {
  for (Bytes rest = bytes_;;) {
    const std::optional<nlattr> next = load<nlattr>(rest);
    if (!next || next->nla_len < sizeof(nlattr) || next->nla_len > rest.size()) return {};
    if ((next->nla_type & NLA_TYPE_MASK) == type) {
      return rest.first(next->nla_len).subspan(sizeof(nlattr));
    }
    rest = after(rest, next->nla_len);
  }
}

NetlinkBody& NetlinkBody::add(uint16_t type, Bytes value) {
  const nlattr front{static_cast<uint16_t>(sizeof(nlattr) + value.size()), type};
  const size_t start = bytes_.size();
  bytes_.resize(start + padded(front.nla_len));
  copy_bytes(std::span(bytes_).subspan(start), bytes_of(front));
  copy_bytes(std::span(bytes_).subspan(start + sizeof front), value);
  return *this;
}

Result<Netlink> Netlink::connect() {
  UniqueFd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (!fd.valid()) return Errno::last();
  // Connected to the kernel, it hears from no process.
  const sockaddr_nl kernel{.nl_family = AF_NETLINK};
  const auto* address = static_cast<const sockaddr*>(static_cast<const void*>(&kernel));
  if (::connect(fd.get(), address, sizeof kernel) != 0) return Errno::last();
  return Netlink(std::move(fd));
}

Result<void> Netlink::change(uint16_t type, uint16_t flags, const NetlinkBody& request) {
  TRY(ask(type, flags | NLM_F_ACK, request));
  return {};
}

// On a host whose interfaces never stop changing, the last reading has to do.
Result<std::vector<NetlinkBody>> Netlink::list(uint16_t type, const NetlinkBody& request) {
  for (int tries = 1;; ++tries) {
    Answer answer = TRY(ask(type, NLM_F_DUMP, request));
    if (!answer.is_torn || tries == kTriesToList) return std::move(answer.items);
  }
}

Result<Netlink::Answer> Netlink::ask(uint16_t type, uint16_t flags, const NetlinkBody& request) {
  const nlmsghdr front{.nlmsg_len = static_cast<uint32_t>(sizeof front + request.bytes().size()),
                       .nlmsg_type = type,
                       .nlmsg_flags = static_cast<uint16_t>(flags | NLM_F_REQUEST),
                       .nlmsg_seq = ++sequence_};
  std::vector<std::byte> packet(kPacketSize);
  const MutableBytes room(packet);
  copy_bytes(room, bytes_of(front));
  copy_bytes(room.subspan(sizeof front), request.bytes());
  TRY(host::write(socket_.get(), room.first(front.nlmsg_len)));

  Answer answer;
  while (!answer.is_complete) {
    const size_t size = TRY(host::read(socket_.get(), room));
    TRY(take_in(room.first(size), answer));
  }
  return answer;
}

Result<void> Netlink::take_in(Bytes packet, Answer& answer) const {
  while (const std::optional<nlmsghdr> next = load<nlmsghdr>(packet)) {
    if (next->nlmsg_len < sizeof(nlmsghdr) || next->nlmsg_len > packet.size()) {
      return Errno{EBADMSG};
    }
    const Bytes body = packet.first(next->nlmsg_len).subspan(sizeof(nlmsghdr));
    packet = after(packet, next->nlmsg_len);
    if (next->nlmsg_seq != sequence_) continue;
    answer.is_torn |= (next->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
    if (next->nlmsg_type == NLMSG_ERROR || next->nlmsg_type == NLMSG_DONE) {
      if (const int32_t status = load<int32_t>(body).value_or(0); status < 0) return Errno{-status};
      answer.is_complete = true;
    } else {
      answer.items.emplace_back(body);
    }
  }
  return {};
}

}  // namespace cordon::oci
