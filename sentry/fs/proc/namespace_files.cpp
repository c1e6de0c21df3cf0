// /proc/PID/ns, and the files that set up a user namespace.
#include <linux/capability.h>

#include "sentry/fs/events/namespace_file.h"
#include "sentry/fs/proc/files.h"
#include "sentry/kernel/unshare.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;
using Kind = Namespace::Kind;

Result<Path> path_of(const Query& query, std::shared_ptr<Namespace> space) {
  if (!space) return Errno{ENOENT};
  return namespace_path(query.task.kernel(), std::move(space));
}

template <Kind Which>
constexpr Entry link(std::string_view name) {
  const auto jump = [](const Query& query) {
    return path_of(query, namespace_of(*target_of(query), Which));
  };
  return magic_link(name, jump).guarded_by(inspection);
}

Result<Path> pids_for_children(const Query& query) {
  return path_of(query, target_of(query)->namespaces().pids_for_children);
}

constexpr std::array kEntries{
    link<Kind::kCgroups>("cgroup"),
    link<Kind::kIpc>("ipc"),
    link<Kind::kMounts>("mnt"),
    link<Kind::kNetwork>("net"),
    link<Kind::kPids>("pid"),
    magic_link("pid_for_children", pids_for_children).guarded_by(inspection),
    link<Kind::kUsers>("user"),
    link<Kind::kUts>("uts"),
};

// A reader in the namespace itself sees the ids of its parent.
Result<void> show_map(const Query& query, IdMap UserNamespace::*which, Text& out) {
  const UserNamespace& users = target_of(query)->users();
  const UserNamespace& reader = query.task.users();
  const IdMap& outer = (&reader == &users && users.owner ? *users.owner : reader).*which;
  for (const IdMap::Run& run : (users.*which).runs()) {
    out.print("{:10} {:10} {:10}\n", run.first, outer.name_of(run.kernel).value_or(kNoId),
              run.count);
  }
  return {};
}

// Both who opened the file and who writes to it count, or a set-id program could be made to do it.
bool both_have(const Query& query, const UserNamespace& space, int capability) {
  return query.opener->has_in(space, capability) &&
         query.task.credentials().has_in(space, capability);
}

// What a map must pass, whichever kind it is.
Result<IdMap> parse_map(const Query& query, const UserNamespace& users, IdMap UserNamespace::*which,
                        std::string_view text) {
  const auto& writer = query.opener->user_namespace;
  if (!(users.*which).runs().empty() || (writer.get() != &users && writer != users.owner) ||
      !query.opener->has_in(users, CAP_SYS_ADMIN)) {
    return Errno{EPERM};
  }
  return IdMap::parse(text, (*users.owner).*which);
}

// Without privilege outside, the maker of a namespace can bring in only its own id.
bool maps_only(const Query& query, const UserNamespace& users, const IdMap& map, uint32_t own) {
  return map.runs().size() == 1 && map.runs()[0].count == 1 && map.runs()[0].kernel == own &&
         query.opener->uid.effective == users.creator;
}

}  // namespace

constexpr Directory kNamespaceDirectory{kEntries};

Result<void> show_uid_map(const Query& query, Text& out) {
  return show_map(query, &UserNamespace::uids, out);
}
Result<void> show_gid_map(const Query& query, Text& out) {
  return show_map(query, &UserNamespace::gids, out);
}

Result<void> store_uid_map(const Query& query, std::string_view text) {
  UserNamespace& users = target_of(query)->users();
  IdMap map = TRY(parse_map(query, users, &UserNamespace::uids, text));
  const bool may_map_root = query.opener->user_namespace.get() == &users
                                ? users.creator_could_set_file_capabilities
                                : query.opener->has_in(*users.owner, CAP_SETFCAP);
  if ((map.name_of(users.owner->root()) && !may_map_root) ||
      (!maps_only(query, users, map, query.opener->uid.effective) &&
       !both_have(query, *users.owner, CAP_SETUID))) {
    return Errno{EPERM};
  }
  users.uids = std::move(map);
  return {};
}

Result<void> store_gid_map(const Query& query, std::string_view text) {
  UserNamespace& users = target_of(query)->users();
  IdMap map = TRY(parse_map(query, users, &UserNamespace::gids, text));
  if ((users.allows_setgroups || !maps_only(query, users, map, query.opener->gid.effective)) &&
      !both_have(query, *users.owner, CAP_SETGID)) {
    return Errno{EPERM};
  }
  users.gids = std::move(map);
  return {};
}

Result<void> show_setgroups(const Query& query, Text& out) {
  out.append(target_of(query)->users().allows_setgroups ? "allow\n" : "deny\n");
  return {};
}

// It can only be denied, and only before the groups are mapped.
Result<void> store_setgroups(const Query& query, std::string_view text) {
  UserNamespace& users = target_of(query)->users();
  if (!query.opener->has_in(users, CAP_SYS_ADMIN)) return Errno{EACCES};
  text = text.substr(0, text.find_first_of(std::string_view(" \t\n\0", 4)));
  if (text != "allow" && text != "deny") return Errno{EINVAL};
  if (text == "allow" ? !users.allows_setgroups : !users.gids.runs().empty()) return Errno{EPERM};
  users.allows_setgroups = text == "allow";
  return {};
}

}  // namespace cordon::sentry::proc
