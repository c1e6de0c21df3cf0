#include "tools/cordon/serve/fleet/blueprint.h"

#include <fmt/core.h>

#include "platform/base/encodings.h"
#include "tools/cordon/cli/accounts.h"
#include "tools/cordon/cli/image_cache.h"
#include "tools/cordon/digest/digest.h"

namespace cordon::serve {
namespace {

using Origin = cli::Layout::Origin;

// Programs written for E2B count on these.
constexpr const char* kUser = "user";
constexpr const char* kHome = "/home/user";

bool is_stored(const cli::Layout::Entry& entry) {
  if (entry.mount.read_only || entry.mount.path == "/dev/shm") return false;
  if (const control::HostTree* tree = entry.host_tree())
    return tree->sharing == control::Sharing::kCopyOnWrite;
  return std::holds_alternative<control::Tmpfs>(entry.mount.source);
}

void add_home(cli::Layout& layout, const cli::Account& account, bool is_read_only) {
  if (account.home == "/" || layout.has_entry_at(account.home)) return;
  const control::Ownership owner{0755, account.uid, account.gid};
  if (is_read_only) return layout.add({account.home, control::Tmpfs{owner}}, Origin::kEssential);
  layout.add({account.home, control::Directory{owner}});
}

}  // namespace

Outcome<Blueprint> Blueprint::plan(cli::SandboxOptions options, const std::string& state,
                                   const cli::HostView& host, std::optional<uint32_t> added_id) {
  Blueprint blueprint;
  options.is_for_others = true;
  options.server_state = state;
  TRY(cli::use_image(options, host));

  const std::string root =
      options.rootfs.empty()
          ? "/"
          : TRY(host.resolve(options.rootfs).context("rootfs " + options.rootfs)).path;
  cli::AccountFiles files = cli::AccountFiles::of(host, root);
  const bool adds_user = options.user.empty() && (added_id || !files.find(kUser).ok());
  const cli::Account account =
      adds_user ? files.add(kUser, kHome, added_id.value_or(files.first_free_id()))
                : TRY(files.find(options.user.empty() ? kUser : options.user, root));
  if (adds_user) {
    blueprint.added_id = account.uid;
    blueprint.accounts = {{"/etc/passwd", control::TextFile{files.users}},
                          {"/etc/group", control::TextFile{files.groups}}};
  }
  const std::string name = adds_user ? kUser : cli::Names(files.users).of(account.uid);
  options.user = fmt::format("{}:{}", account.uid, account.gid);
  options.image_variables.insert(options.image_variables.begin(), {"LANG", "C.UTF-8"});
  options.image_variables.insert(options.image_variables.end(),
                                 {{"HOME", account.home}, {"USER", name}, {"LOGNAME", name}});
  if (options.directory.empty()) options.directory = account.home;

  cli::Plan& plan = blueprint.layout_and_command = TRY(cli::make_plan(options, {"/bin/sh"}, host));
  plan.command.groups = account.groups;
  add_home(plan.layout, account, options.read_only);
  for (cli::Layout::Entry& entry : plan.layout.entries()) {
    if (is_stored(entry))
      entry.mount.store = control::Store{.name = to_hex(sha256(entry.mount.path).substr(0, 8))};
  }

  blueprint.scratch_directory = cli::scratch_directory();
  blueprint.configuration = sandbox::configuration_for(options.limits, state);
  blueprint.configuration.patches_programs = !options.no_patching;
  blueprint.options = std::move(options);
  return blueprint;
}

sandbox::Container Blueprint::container(const std::string& trees, bool is_new) const {
  sandbox::Container container = layout_and_command.layout.container(trees);
  container.host_name = options.host_name;
  container.scratch_directory = scratch_directory;
  if (is_new || options.read_only)
    container.mounts.insert(container.mounts.end(), accounts.begin(), accounts.end());
  return container;
}

}  // namespace cordon::serve
