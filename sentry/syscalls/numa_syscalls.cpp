// Memory policies. The guest sees one node, so each policy that can be met places pages alike.
#include <linux/mempolicy.h>

#include <algorithm>

#include "sentry/mm/memory.h"
#include "sentry/syscalls/groups.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

constexpr const char* kOneNode = "There is one node.";
constexpr uint64_t kWordBits = 64;

// Whether the set has the one node. Linux reads one bit fewer than it is told.
Result<bool> read_nodes(const Task& task, In<uint64_t> in, uint64_t limit) {
  if (in.is_null() || limit <= 1) return false;
  if (limit - 1 > kPageSize * 8) return Errno{EINVAL};
  const auto words = TRY(in.read_array(task, align_up(limit - 1, kWordBits) / kWordBits));
  const bool has_it = (words.front() & 1) != 0;
  if (!has_it && std::ranges::any_of(words, [](uint64_t word) { return word != 0; }))
    return Errno{EINVAL};
  return has_it;
}

// Gives the policy as get_mempolicy reports it.
Result<uint32_t> read_policy(const Task& task, uint32_t policy, In<uint64_t> nodes,
                             uint64_t limit) {
  constexpr uint32_t kExclusiveFlags = MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES;
  const uint32_t mode = policy & ~uint32_t{MPOL_MODE_FLAGS};
  if (mode > MPOL_PREFERRED_MANY || (policy & kExclusiveFlags) == kExclusiveFlags)
    return Errno{EINVAL};
  const bool has_node = TRY(read_nodes(task, nodes, limit));
  if (mode == MPOL_PREFERRED) return has_node ? policy : uint32_t{MPOL_LOCAL};
  if (has_node == (mode == MPOL_DEFAULT || mode == MPOL_LOCAL)) return Errno{EINVAL};
  return policy;
}

Result<void> sys_set_mempolicy(Task& task, uint32_t policy, In<uint64_t> nodes, uint64_t limit) {
  task.settings.memory_policy = TRY(read_policy(task, policy, nodes, limit));
  return {};
}

Result<void> sys_mbind(Task& task, Address start, uint64_t size, uint32_t policy,
                       In<uint64_t> nodes, uint64_t limit,
                       Flags<MPOL_MF_STRICT | MPOL_MF_MOVE | MPOL_MF_MOVE_ALL> flags) {
  TRY(read_policy(task, policy, nodes, limit));
  TRY(flags.known_or(EINVAL));
  const auto range = Range::sized(start, page_up(size));
  if (!page_aligned(start.value) || !range) return Errno{EINVAL};
  if (task.memory().mappings().mapped_prefix(*range) != *range) return Errno{EFAULT};
  return {};
}

Result<void> sys_get_mempolicy(Task& task, Out<uint32_t> out, Out<uint64_t> nodes, uint64_t limit,
                               Address address,
                               Flags<MPOL_F_NODE | MPOL_F_ADDR | MPOL_F_MEMS_ALLOWED> flags) {
  TRY(flags.known_or(EINVAL));
  const bool asks_allowed = flags.has(MPOL_F_MEMS_ALLOWED);
  const uint32_t policy =
      flags.has(MPOL_F_ADDR) || asks_allowed ? uint32_t{MPOL_DEFAULT} : task.settings.memory_policy;
  const uint32_t mode = policy & ~uint32_t{MPOL_MODE_FLAGS};
  if ((!nodes.is_null() && (limit == 0 || limit - 1 > kPageSize * 8)) ||
      (asks_allowed && flags.bits != MPOL_F_MEMS_ALLOWED) ||
      (!flags.has(MPOL_F_ADDR) && !asks_allowed &&
       (!address.is_null() || (flags.has(MPOL_F_NODE) && mode != MPOL_INTERLEAVE)))) {
    return Errno{EINVAL};
  }
  if (flags.has(MPOL_F_ADDR) && task.memory().mappings().find(address) == nullptr)
    return Errno{EFAULT};
  TRY(out.write_optional(task, flags.has(MPOL_F_NODE) ? 0 : policy));
  if (nodes.is_null() || limit == 1) return {};
  std::vector<uint64_t> words(align_up(limit - 1, kWordBits) / kWordBits);
  words.front() = asks_allowed || (mode != MPOL_DEFAULT && mode != MPOL_LOCAL) ? 1 : 0;
  return nodes.write_array(task, words);
}

Result<void> sys_migrate_pages(Task& task, Pid pid, uint64_t limit, In<uint64_t> from,
                               In<uint64_t> to) {
  const Result<bool> sources = read_nodes(task, from, limit);
  if (sources.failed_with(EFAULT)) return sources.error();
  const bool has_destination = TRY(read_nodes(task, to, limit));
  if (!task.may_trace(*TRY(find_task_or_self(task, pid)))) return Errno{EPERM};
  if (!has_destination) return Errno{EINVAL};
  return {};
}

}  // namespace

std::span<const Syscall> numa_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_mbind>(
          237, "mbind",
          "address size:extent policy:memory_policy nodes limit flags:placement_flags")
          .partial("There is one node. The policy is checked and not kept."),
      syscall<sys_set_mempolicy>(238, "set_mempolicy", "policy:memory_policy nodes limit")
          .partial(kOneNode),
      syscall<sys_get_mempolicy>(
          239, "get_mempolicy",
          "policy:out(memory_policy) nodes limit address flags:policy_question")
          .partial(kOneNode),
      syscall<sys_migrate_pages>(256, "migrate_pages", "pid limit from to").partial(kOneNode),
  };
  return kRows;
}

}  // namespace cordon::sentry
