#include "netstack/stack/member.h"

#include "netstack/stack/core.h"

namespace cordon::net {

Member::Member(Core& core, Protocol protocol, IpAddress any, Charge charge)
    : core_(core),
      protocol_(protocol),
      any_(any),
      named_{any},
      local_{any},
      remote_{any},
      charge_(std::move(charge)) {}

PortTable& Member::ports() const { return core_.ports(protocol_); }

Result<void> Member::bind_to(TransportAddress address) {
  const IpAddress ip = address.ip;
  const bool is_shared = ip.is_any() || is_group(ip) || core_.routes().is_broadcast(ip);
  if (!is_shared && !core_.routes().is_local(ip) && !settings_.free_bind)
    return Errno{EADDRNOTAVAIL};
  if (port_entry_) return Errno{EINVAL};
  TransportAddress chosen = address;
  if (address.port == 0) {
    chosen.port = TRY(ports().find_unused(settings_));
  } else if (ports().conflicts(*this, address)) {
    return Errno{EADDRINUSE};
  }
  named_ = address;
  local_ = chosen;
  ports().add(*this);
  return {};
}

Result<void> Member::bind_any_port() {
  if (port_entry_) return {};
  local_.port = TRY(ports().find_unused(settings_));
  ports().add(*this);
  return {};
}

void Member::release_chosen_port() {
  if (named_.port == 0) ports().remove(*this);
}

Result<Member::Way> Member::address(TransportAddress peer, IpAddress source) const {
  if (peer.ip.is_any()) {
    const bool has_own = peer.ip.is_v4() && source.is_v4() && !source.is_any();
    peer.ip = has_own ? source : peer.ip.is_v4() ? kLoopback4 : kLoopback6;
  }
  if (source.is_v4() && !peer.ip.is_v4()) return Errno{EAFNOSUPPORT};
  if (!source.is_v4() && peer.ip.is_v4() && (settings_.v6_only || !source.is_any())) {
    return Errno{ENETUNREACH};
  }
  const Route route = TRY(core_.routes().find(peer.ip, source));
  if (source.is_any() || is_group(source) || core_.routes().is_broadcast(source))
    source = route.source;
  if (!core_.routes().is_local(source)) return Errno{ENETUNREACH};
  if (source.is_loopback() && !route.is_local) return Errno{EINVAL};
  const uint16_t port = port_entry_ ? local_.port : uint16_t{0};
  return Way{{{source, port}, peer, settings_.hop_limit, settings_.traffic_class}, route};
}

void Member::note_if_unreachable(TransportAddress peer) const {
  if (!is_group(peer.ip) && !core_.routes().find(peer.ip).ok())
    core_.environment().note_unreachable(peer);
}

void Member::start_service() {
  service_ = {protocol_, local_, settings_.v6_only};
  told_uplink_ = core_.note_started(service_);
}

void Member::stop_service() { core_.note_stopped(service_, std::exchange(told_uplink_, 0)); }

void Member::announce(Changes changes) {
  if (!observer_) return;
  if (std::exchange(unannounced_, unannounced_ | changes) != 0) return;
  core_.defer([self = shared_from_this()] {
    const Changes happened = std::exchange(self->unannounced_, 0);
    // A copy, since the observer may replace itself.
    if (const auto observer = self->observer_) observer(happened);
  });
}

void Member::set_error(Errno error) {
  error_ = error;
  announce(kState);
}

Result<void> Member::take_pending_error() {
  if (error_ != 0) return std::exchange(error_, {});
  return {};
}

Listing Member::describe(TcpState state) const {
  return {.is_v6 = !any_.is_v4(),
          .local = local_,
          .remote = remote_,
          .state = state,
          .settings = settings_};
}

}  // namespace cordon::net
