#include "gofer/server/role.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <linux/capability.h>

#include <algorithm>

#include "gofer/server/server.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "platform/jail/cell.h"
#include "platform/jail/role.h"

namespace cordon::gofer {
namespace {

constexpr size_t kMaxPins = 65536;
// The standard three, the channels, the two directories, the watcher's three, and those of the
// request in hand.
constexpr size_t kWorkingDescriptors = 32;

// In a user namespace these reach only the caller's own files, whose modes the caller could change
// anyway. They let the sentry, which checks the guest's permissions, have the last word.
uint64_t needed_capabilities(const Config& config) {
  const bool writes = std::any_of(config.exports.begin(), config.exports.end(),
                                  [](const Export& tree) { return tree.writable; });
  const bool sets_ids = std::ranges::any_of(config.exports, &Export::allows_set_id);
  // Not CAP_DAC_READ_SEARCH even for reading: it also opens files by handle, past any namespace.
  return 1U << CAP_DAC_OVERRIDE | (writes ? 1U << CAP_FOWNER | 1U << CAP_CHOWN : 0) |
         (writes && sets_ids ? 1U << CAP_FSETID : 0);
}

Outcome<size_t> room_for_pins(const Config& config) {
  rlimit limit{};
  TRY(checked(getrlimit(RLIMIT_NOFILE, &limit)).context("getrlimit"));
  size_t taken = kWorkingDescriptors;
  for (const Export& tree : config.exports) taken += 1 + tree.hidden.size();
  if (limit.rlim_cur <= taken) {
    return Failure{"the limit on open files is too low for this many mounts; raise `ulimit -Hn`"};
  }
  return std::min<size_t>(limit.rlim_cur - taken, kMaxPins);
}

Outcome<Server::Resources> confine(const Config& config) {
  const size_t max_pins = TRY(room_for_pins(config));
  jail::Cell cell = TRY(jail::Cell::enter());
  UniqueFd descriptors = TRY(cell.admit("/proc/self/fd", jail::Access::kRead)
                                 .context("the gofer needs /proc to be mounted"));
  auto sockets = TRY(host::create_packet_pair(SOCK_NONBLOCK).context("socketpair"));
  const int own_descriptors = descriptors.get();
  Server::Resources resources{.reopener = Reopener(std::move(descriptors)),
                              .max_pins = max_pins,
                              .guard = {std::make_shared<Channel>(UniqueFd(jail::kFirstHandle + 1)),
                                        config.tells_of_writes, config.asks},
                              .watching = {std::move(sockets), ""}};
  for (const Export& tree : config.exports) {
    const auto access = tree.writable ? jail::Access::kReadWrite : jail::Access::kRead;
    using enum jail::Cell::Submounts;
    UniqueFd root = TRY(cell.admit(tree.path, access, tree.has_submounts ? kKept : kLeftOut)
                            .context("cannot mount " + tree.path));
    resources.trees.push_back(TRY(Tree::open(tree, std::move(root))));
  }
  if (geteuid() != config.uid) {
    resources.users.only = {geteuid(), config.uid};
    resources.groups.only = {getegid(), config.gid};
  }

  umask(0);
  TRY(std::move(cell).lock(needed_capabilities(config)));
  // inotify takes only paths, and the cell has no /proc.
  TRY(checked(fchdir(own_descriptors)).context("fchdir"));
  TRY(kFilter.install());
  return resources;
}

}  // namespace

int run_gofer(const Config& config, Channel channel) {
  auto resources = confine(config);
  if (!resources.ok()) {
    // A peer that has gone needs no reason.
    ignore(channel.send(wire::encode(Greeting(resources.error().message))));
    return 1;
  }
  const auto served = Server(resources.take()).serve(channel);
  if (!served.ok()) log_line(failure("the gofer stopped", served.error()).message);
  return served.ok() ? 0 : 1;
}

}  // namespace cordon::gofer
