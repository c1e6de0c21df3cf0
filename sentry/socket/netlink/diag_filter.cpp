#include "sentry/socket/netlink/diag_filter.h"

#include <sys/socket.h>

#include <linux/inet_diag.h>

#include "sentry/abi/netlink.h"

namespace cordon::sentry::netlink {

Result<DiagFilter> DiagFilter::parse(Bytes program) {
  DiagFilter filter;
  filter.end_ = program.size();
  for (size_t offset = 0; offset < program.size();) {
    const auto test = load<InetDiagTest>(program, offset);
    if (filter.steps_.size() == kMaxSteps) return Errno{EINVAL};
    if (!test || test->jump_if_true < sizeof *test) return Errno{EINVAL};
    if (test->jump_if_true > program.size() - offset) return Errno{EINVAL};
    if (test->code != INET_DIAG_BC_NOP && test->jump_if_false < sizeof *test) return Errno{EINVAL};

    Step step{.offset = offset, .if_false = offset + test->jump_if_false};
    TRY(step.read_test(test->code,
                       program.subspan(offset, test->jump_if_true).subspan(sizeof *test)));
    filter.steps_.push_back(step);
    offset += test->jump_if_true;
  }
  return filter;
}

Result<void> DiagFilter::Step::read_test(uint8_t code, Bytes operand) {
  // A port comes in the shape of another step.
  const auto read_port = [&](bool is_lowest, bool is_highest) -> Result<void> {
    const auto holder = load<InetDiagTest>(operand);
    if (!holder) return Errno{EINVAL};
    if (is_lowest) lowest_port = holder->jump_if_false;
    if (is_highest) highest_port = holder->jump_if_false;
    return {};
  };
  is_remote = code == INET_DIAG_BC_D_GE || code == INET_DIAG_BC_D_LE || code == INET_DIAG_BC_D_EQ ||
              code == INET_DIAG_BC_D_COND;
  switch (code) {
    case INET_DIAG_BC_NOP: return {};
    case INET_DIAG_BC_JMP: highest_port = -1; return {};  // It never holds.
    case INET_DIAG_BC_S_GE:
    case INET_DIAG_BC_D_GE: return read_port(true, false);
    case INET_DIAG_BC_S_LE:
    case INET_DIAG_BC_D_LE: return read_port(false, true);
    case INET_DIAG_BC_S_EQ:
    case INET_DIAG_BC_D_EQ: return read_port(true, true);
    case INET_DIAG_BC_S_COND:
    case INET_DIAG_BC_D_COND: return read_host(operand);
    case INET_DIAG_BC_DEV_COND:
      interface = load<uint32_t>(operand);
      if (!interface) return Errno{EINVAL};
      return {};
    default: return Errno{EINVAL};
  }
}

Result<void> DiagFilter::Step::read_host(Bytes operand) {
  const auto host = load<InetDiagHost>(operand);
  if (!host) return Errno{EINVAL};
  if (host->port != -1) lowest_port = highest_port = host->port;
  if (host->family == AF_UNSPEC) return {};

  if (host->family != AF_INET && host->family != AF_INET6) return Errno{EINVAL};
  const size_t size = host->family == AF_INET ? 4 : 16;
  const Bytes rest = operand.subspan(sizeof *host);
  if (rest.size() < size || host->prefix > 8 * size) return Errno{EINVAL};
  // As IPv6, so that a range of IPv4 holds the mapped addresses of a dual-stack socket too.
  addresses = {net::IpAddress::from_bytes(rest.first(size)).value_or(net::kAny6),
               static_cast<uint8_t>(host->prefix + 8 * (16 - size))};
  return {};
}

bool DiagFilter::Step::holds_for(const net::Listing& socket) const {
  const auto& [ip, port] = is_remote ? socket.remote : socket.local;
  if (port < lowest_port || port > highest_port) return false;
  if (interface && socket.settings.interface != interface) return false;
  if (!addresses) return true;
  for (size_t bit = 0; bit < addresses->prefix; ++bit) {
    const int difference = ip.octets[bit / 8] ^ addresses->address.octets[bit / 8];
    if ((difference & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

bool DiagFilter::accepts(const net::Listing& socket) const {
  size_t target = 0;
  for (const Step& step : steps_) {
    if (step.offset < target) continue;
    if (!step.holds_for(socket)) target = step.if_false;
  }
  return target <= end_;
}

}  // namespace cordon::sentry::netlink
