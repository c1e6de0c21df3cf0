// Users, groups and capabilities. The calls on user ids and on group ids are the same but for
// `Kind`.
#include <algorithm>

#include "sentry/abi/process.h"
#include "sentry/syscalls/row.h"

namespace cordon::sentry {
namespace {

using Ids = Credentials::Ids;
constexpr uint32_t kMaxGroups = 65536;

struct User {
  static constexpr auto kIds = &Credentials::uid;
  static constexpr auto kMap = &UserNamespace::uids;
  static constexpr int kCapability = CAP_SETUID;
};

struct Group {
  static constexpr auto kIds = &Credentials::gid;
  static constexpr auto kMap = &UserNamespace::gids;
  static constexpr int kCapability = CAP_SETGID;
};

template <class Kind>
Ids ids_of(const Task& task) {
  return task.credentials().*Kind::kIds;
}

template <class Kind>
const IdMap& map_of(const Task& task) {
  return task.users().*Kind::kMap;
}

// `allowed` says whether the change needs no capability.
template <class Kind>
Result<void> change_ids(Task& task, const Ids& ids, bool allowed) {
  Credentials next = task.credentials();
  if (!allowed && !next.has_own(Kind::kCapability)) return Errno{EPERM};
  next.*Kind::kIds = ids;
  next.follow_uid_change(task.credentials().uid);
  task.set_credentials(std::move(next));
  return {};
}

uint32_t or_unchanged(uint32_t wanted, uint32_t old) { return wanted == kNoId ? old : wanted; }

template <class Kind>
Result<uint32_t> sys_get_real(Task& task) {
  return map_of<Kind>(task).shown(ids_of<Kind>(task).real);
}

template <class Kind>
Result<uint32_t> sys_get_effective(Task& task) {
  return map_of<Kind>(task).shown(ids_of<Kind>(task).effective);
}

template <class Kind>
Result<void> sys_get_three(Task& task, Out<uint32_t> real, Out<uint32_t> effective,
                           Out<uint32_t> saved) {
  const Ids ids = ids_of<Kind>(task);
  TRY(real.write(task, map_of<Kind>(task).shown(ids.real)));
  TRY(effective.write(task, map_of<Kind>(task).shown(ids.effective)));
  return saved.write(task, map_of<Kind>(task).shown(ids.saved));
}

template <class Kind>
Result<void> sys_set_one(Task& task, uint32_t id) {
  id = TRY(map_of<Kind>(task).accept(id));
  const Ids old = ids_of<Kind>(task);
  const bool privileged = task.credentials().has_own(Kind::kCapability);
  return change_ids<Kind>(task, privileged ? Ids::all(id) : Ids{old.real, id, old.saved, id},
                          id == old.real || id == old.saved);
}

template <class Kind>
Result<void> sys_set_two(Task& task, uint32_t real, uint32_t effective) {
  for (uint32_t* id : {&real, &effective}) *id = TRY(map_of<Kind>(task).accept_if_given(*id));
  const Ids old = ids_of<Kind>(task);
  Ids next{or_unchanged(real, old.real), or_unchanged(effective, old.effective), old.saved};
  if (real != kNoId || (effective != kNoId && effective != old.real)) next.saved = next.effective;
  next.filesystem = next.effective;
  return change_ids<Kind>(
      task, next,
      (next.real == old.real || next.real == old.effective) && old.includes(next.effective));
}

template <class Kind>
Result<void> sys_set_three(Task& task, uint32_t real, uint32_t effective, uint32_t saved) {
  for (uint32_t* id : {&real, &effective, &saved})
    *id = TRY(map_of<Kind>(task).accept_if_given(*id));
  const Ids old = ids_of<Kind>(task);
  Ids next{or_unchanged(real, old.real), or_unchanged(effective, old.effective),
           or_unchanged(saved, old.saved)};
  next.filesystem = next.effective;
  return change_ids<Kind>(
      task, next,
      old.includes(next.real) && old.includes(next.effective) && old.includes(next.saved));
}

template <class Kind>
Result<uint32_t> sys_set_filesystem(Task& task, uint32_t id) {
  const Ids old = ids_of<Kind>(task);
  id = map_of<Kind>(task).accept(id).value_or(kNoId);
  // The call has no way to report a refusal.
  if (id != kNoId)
    ignore(change_ids<Kind>(task, {old.real, old.effective, old.saved, id}, old.includes(id)));
  return map_of<Kind>(task).shown(old.filesystem);
}

Result<size_t> sys_getgroups(Task& task, int32_t count, Out<Gid> out) {
  const std::span<const Gid> groups = task.credentials().groups.ids();
  if (count == 0) return groups.size();
  if (count < 0 || static_cast<size_t>(count) < groups.size()) return Errno{EINVAL};
  std::vector<Gid> shown;
  shown.reserve(groups.size());
  for (const Gid group : groups) shown.push_back(task.users().gids.shown(group));
  TRY(out.write_array(task, shown));
  return groups.size();
}

Result<void> sys_setgroups(Task& task, uint32_t count, In<Gid> in) {
  Credentials next = task.credentials();
  // Leaving a group can gain access, so a user namespace may forbid it.
  if (!next.has_own(CAP_SETGID) || !task.users().allows_setgroups ||
      task.users().gids.runs().empty())
    return Errno{EPERM};
  if (count > kMaxGroups) return Errno{EINVAL};
  Charge charge = TRY(Charge::of(task.kernel().heap(), count * sizeof(Gid)));
  std::vector<Gid> ids = TRY(in.read_array(task, count));
  for (Gid& id : ids) id = TRY(task.users().gids.accept(id));
  next.groups = GroupList(std::move(ids), std::move(charge));
  task.set_credentials(std::move(next));
  return {};
}

// How many CapabilityData go with the header. An unknown version is answered with ours.
Result<size_t> halves_for(Task& task, const CapabilityHeader& header, Address address) {
  if (header.version == _LINUX_CAPABILITY_VERSION_1) return 1U;
  if (header.version == _LINUX_CAPABILITY_VERSION_2 ||
      header.version == _LINUX_CAPABILITY_VERSION_3)
    return 2U;
  TRY(Out<uint32_t>{address}.write(task, _LINUX_CAPABILITY_VERSION_3));
  return Errno{EINVAL};
}

Result<void> sys_capget(Task& task, InOut<CapabilityHeader> in, Out<CapabilityData> out) {
  const CapabilityHeader header = TRY(in.in().read(task));
  const auto halves = halves_for(task, header, in.address);
  if (out.is_null() && !halves.failed_with(EFAULT)) return {};
  if (!halves.ok()) return halves.error();
  if (header.pid.value < 0) return Errno{EINVAL};
  const Credentials& theirs = TRY(find_task_or_self(task, header.pid))->credentials();
  for (size_t index = 0; index < *halves; ++index) {
    const auto half = [&](CapabilitySet set) { return static_cast<uint32_t>(set >> 32 * index); };
    TRY(out[index].write(
        task, {half(theirs.effective), half(theirs.permitted), half(theirs.inheritable)}));
  }
  return {};
}

Result<void> sys_capset(Task& task, InOut<CapabilityHeader> in, In<CapabilityData> data) {
  const CapabilityHeader header = TRY(in.in().read(task));
  const size_t count = TRY(halves_for(task, header, in.address));
  if (header.pid.value != 0 && header.pid != task.tid()) return Errno{EPERM};
  auto halves = TRY(data.read_array(task, count));
  halves.resize(2);
  const auto whole = [&](uint32_t CapabilityData::*set) {
    return (CapabilitySet{halves[1].*set} << 32 | halves[0].*set) & kAllCapabilities;
  };

  const Credentials& old = task.credentials();
  Credentials next = old;
  next.effective = whole(&CapabilityData::effective);
  next.permitted = whole(&CapabilityData::permitted);
  next.inheritable = whole(&CapabilityData::inheritable);
  next.ambient &= next.permitted & next.inheritable;
  const CapabilitySet may_add =
      old.has_own(CAP_SETPCAP) ? old.bounding : old.bounding & old.permitted;
  if ((next.inheritable & ~old.inheritable & ~may_add) != 0 ||
      (next.permitted & ~old.permitted) != 0 || (next.effective & ~next.permitted) != 0) {
    return Errno{EPERM};
  }
  task.set_credentials(std::move(next));
  return {};
}

}  // namespace

std::span<const Syscall> identity_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_get_real<User>>(102, "getuid", ""),
      syscall<sys_get_real<Group>>(104, "getgid", ""),
      syscall<sys_set_one<User>>(105, "setuid", "uid"),
      syscall<sys_set_one<Group>>(106, "setgid", "gid"),
      syscall<sys_get_effective<User>>(107, "geteuid", ""),
      syscall<sys_get_effective<Group>>(108, "getegid", ""),
      syscall<sys_set_two<User>>(113, "setreuid", "real:uid effective:uid"),
      syscall<sys_set_two<Group>>(114, "setregid", "real:gid effective:gid"),
      syscall<sys_getgroups>(115, "getgroups", "count:i32=count(groups) groups:out(gid[])"),
      syscall<sys_setgroups>(116, "setgroups", "count:u32=count(groups) groups:in(gid[])"),
      syscall<sys_set_three<User>>(117, "setresuid", "real:uid effective:uid saved:uid"),
      syscall<sys_get_three<User>>(118, "getresuid", "real effective saved"),
      syscall<sys_set_three<Group>>(119, "setresgid", "real:gid effective:gid saved:gid"),
      syscall<sys_get_three<Group>>(120, "getresgid", "real effective saved"),
      syscall<sys_set_filesystem<User>>(122, "setfsuid", "uid"),
      syscall<sys_set_filesystem<Group>>(123, "setfsgid", "gid"),
      syscall<sys_capget>(125, "capget", "header data:out(CapabilityData[2])"),
      syscall<sys_capset>(126, "capset", "header data:in(CapabilityData[2])"),
  };
  return kRows;
}

}  // namespace cordon::sentry
