#include "sentry/kernel/namespace.h"

#include "sentry/kernel/kernel.h"
#include "sentry/kernel/user_namespace.h"

namespace cordon::sentry {

Namespace::Origin Namespace::Origin::outside(Kernel& kernel) {
  const std::shared_ptr<UserNamespace>& owner = UserNamespace::first(kernel);
  return {kernel.unique_id(), owner};
}

Result<Namespace::Origin> Namespace::Origin::inside(Kernel& kernel,
                                                    std::shared_ptr<UserNamespace> owner,
                                                    uint64_t size) {
  Charge charge = TRY(Charge::of(kernel.heap(), size));
  return Origin{kernel.unique_id(), std::move(owner), std::move(charge)};
}

std::string_view Namespace::kind_name() const {
  switch (kind) {
    case Kind::kMounts: return "mnt";
    case Kind::kCgroups: return "cgroup";
    case Kind::kUts: return "uts";
    case Kind::kIpc: return "ipc";
    case Kind::kUsers: return "user";
    case Kind::kPids: return "pid";
    case Kind::kNetwork: break;
  }
  return "net";
}

}  // namespace cordon::sentry
