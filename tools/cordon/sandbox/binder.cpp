#include "tools/cordon/sandbox/binder.h"

#include "platform/base/kernel_text.h"
#include "tools/cordon/sandbox/published_port.h"

namespace cordon::sandbox {
namespace {

bool is_low(uint16_t port) {
  const auto first = host::read_text("/proc/sys/net/ipv4/ip_unprivileged_port_start");
  return port < host::number_of(first.value_or("1024"), "");
}

}  // namespace

Result<std::pair<Binder, UniqueFd>> Binder::create(Rights rights) {
  auto [near, far] = TRY(gateway::PacketSocket::create_pair());
  return std::pair(Binder(rights, std::move(near)), std::move(far));
}

Result<void> Binder::serve() const {
  const auto request = socket_.receive_message<gateway::HostPort>();
  if (request.failed_with(EAGAIN)) return {};
  if (!request.ok()) return request.error();
  const Result<UniqueFd> bound = bind(request->body);
  if (!bound.ok()) return socket_.send_message(gateway::Bound{bound.error().code});
  return socket_.send_message(gateway::Bound{}, bound->get());
}

Result<UniqueFd> Binder::bind(const gateway::HostPort& port) const {
  if (!gateway::may_mirror(rights_.scope, port)) return Errno{EPERM};
  if (!rights_.has_low_ports && is_low(port.address.port)) return Errno{EACCES};
  return open_host_port(port);
}

}  // namespace cordon::sandbox
