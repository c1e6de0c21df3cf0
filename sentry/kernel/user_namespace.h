// User namespaces. The kernel keeps every id as the first namespace knows it, and translates where
// one passes to or from the guest.
#pragma once

#include <span>
#include <vector>

#include "sentry/abi/types.h"
#include "sentry/kernel/namespace.h"

namespace cordon::sentry {

// Stands for any id that a namespace has no name for.
inline constexpr uint32_t kOverflowId = 65534;

// How a namespace names users, or groups.
class IdMap {
 public:
  static constexpr size_t kMaxRuns = 340;

  struct Run {
    uint32_t first;   // In the namespace.
    uint32_t kernel;  // The same id, as the kernel keeps it.
    uint32_t count;
  };

  // From the lines of /proc/PID/uid_map, whose second column is in terms of `outer`. EINVAL for
  // text that is no map, and EPERM for ids that `outer` does not have.
  static Result<IdMap> parse(std::string_view text, const IdMap& outer);

  IdMap() = default;
  explicit IdMap(std::vector<Run> runs) : runs_(std::move(runs)) {}

  [[nodiscard]] std::span<const Run> runs() const { return runs_; }
  [[nodiscard]] std::optional<uint32_t> name_of(uint32_t kernel_id) const;
  [[nodiscard]] uint32_t shown(uint32_t kernel_id) const {
    return name_of(kernel_id).value_or(kOverflowId);
  }
  // The kernel's id for the first of `count` that the guest names. EINVAL if they have none.
  [[nodiscard]] Result<uint32_t> accept(uint32_t id, uint32_t count = 1) const;
  // The same, but kNoId stays as it is.
  [[nodiscard]] Result<uint32_t> accept_if_given(uint32_t id) const {
    return id == kNoId ? Result<uint32_t>(id) : accept(id);
  }

 private:
  std::vector<Run> runs_;
};

// Its owner is its parent.
struct UserNamespace : Namespace {
  // The one that every container starts in, where each id stands for itself.
  static const std::shared_ptr<UserNamespace>& first(Kernel& kernel);

  UserNamespace(Origin origin, Uid its_creator);

  [[nodiscard]] bool is_first() const { return owner == nullptr; }
  // kNoId if nobody is.
  [[nodiscard]] Uid root() const { return uids.accept(0).value_or(kNoId); }

  const Uid creator;
  const size_t depth;
  // Each is empty until it is set, and then stays.
  IdMap uids;
  IdMap gids;
  bool allows_setgroups;
  bool creator_could_set_file_capabilities = false;
};

}  // namespace cordon::sentry
