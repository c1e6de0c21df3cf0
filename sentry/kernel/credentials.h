#pragma once

#include <linux/capability.h>

#include <memory>
#include <span>
#include <vector>

#include "platform/base/budget.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

struct UserNamespace;
namespace landlock {
class Domain;
}

// Bit n is capability n.
using CapabilitySet = uint64_t;
inline constexpr int kLastCapability = 40;
inline constexpr CapabilitySet kAllCapabilities = (CapabilitySet{2} << kLastCapability) - 1;

// Supplementary groups, in order. Copies share them, since there may be 65,536.
class GroupList {
 public:
  GroupList() = default;
  explicit GroupList(std::vector<Gid> ids, std::optional<Charge> charge = {});

  [[nodiscard]] std::span<const Gid> ids() const {
    return shared_ ? std::span(shared_->first) : std::span<const Gid>();
  }

 private:
  std::shared_ptr<const std::pair<std::vector<Gid>, std::optional<Charge>>> shared_;
};

// Who a task is. Never changed once shared: a task that changes them installs a new copy.
struct Credentials {
  struct Ids {
    uint32_t real = 0;
    uint32_t effective = 0;
    uint32_t saved = 0;
    uint32_t filesystem = 0;

    static Ids all(uint32_t id) { return {id, id, id, id}; }
    [[nodiscard]] bool includes(uint32_t id) const {
      return id == real || id == effective || id == saved;
    }
    [[nodiscard]] bool are_all(uint32_t id) const {
      return id == real && id == effective && id == saved;
    }
    bool operator==(const Ids&) const = default;
  };

  Ids uid;
  Ids gid;
  GroupList groups;
  CapabilitySet effective = 0;
  CapabilitySet permitted = 0;
  CapabilitySet inheritable = 0;
  CapabilitySet ambient = 0;
  CapabilitySet bounding = kAllCapabilities;
  uint32_t secure_bits = 0;
  bool no_new_privileges = false;
  std::shared_ptr<UserNamespace> user_namespace;  // Null only until a task is given these.
  std::shared_ptr<const landlock::Domain> domain;

  // Over the whole sandbox, which a capability in an inner user namespace does not reach.
  [[nodiscard]] bool has(int capability) const;
  // In its own user namespace.
  [[nodiscard]] bool has_own(int capability) const { return (effective >> capability & 1) != 0; }
  [[nodiscard]] bool has_in(const UserNamespace& space, int capability) const;
  // Over a file with these owners, which its own user namespace must have names for.
  [[nodiscard]] bool has_over(Uid owner, Gid group, int capability) const;
  // By the file-system group or a supplementary one.
  [[nodiscard]] bool in_group(Gid group) const;

  // Adjusts the capabilities, as Linux does, for the user ids having changed from `old`.
  void follow_uid_change(const Ids& old);
  // What a task becomes by running a program, whose set-id bits may give it these.
  [[nodiscard]] Credentials after_exec(std::optional<Uid> user = {},
                                       std::optional<Gid> group = {}) const;
  // What it becomes by making or joining a user namespace.
  [[nodiscard]] Credentials inside(std::shared_ptr<UserNamespace> space) const;
};

using CredentialsRef = std::shared_ptr<const Credentials>;

}  // namespace cordon::sentry
