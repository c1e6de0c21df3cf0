#pragma once

#include <unordered_map>

#include "gofer/server/guard.h"
#include "gofer/server/watcher.h"
#include "platform/base/channel.h"

namespace cordon::gofer {

// How the ids of this process relate to the host's, for users or for groups.
struct IdMap {
  // In a user namespace that maps only the caller: the caller's id there, and on the host.
  struct Only {
    uint32_t inside;
    uint32_t outside;
  };
  std::optional<Only> only;

  // The host does not tell such a namespace who other owners are. Most are root.
  [[nodiscard]] uint32_t to_host(uint32_t id) const {
    if (!only) return id;
    return id == only->inside ? only->outside : 0;
  }
  [[nodiscard]] Result<uint32_t> from_host(uint32_t id) const {
    if (!only) return id;
    if (id != only->outside) return Errno{EPERM};
    return only->inside;
  }
};

// Carries out the sentry's requests, and trusts nothing in them. The process's umask should be 0.
class Server {
 public:
  struct Resources {
    std::vector<Tree> trees;
    Reopener reopener;
    IdMap users;
    IdMap groups;
    size_t max_pins = 0;  // Each takes a descriptor. Past this, opening gives ENFILE.
    Guard::Options guard;
    Watcher::Means watching;
  };

  explicit Server(Resources resources);

  // Greets the peer, and answers it until it goes. EBADMSG if it breaks the protocol.
  Result<void> serve(Channel& channel);

 private:
  struct Pin {
    const Tree* tree;
    std::shared_ptr<const UniqueFd> descriptor;
    Standing standing;
  };
  struct Found {
    const Tree* tree;
    HostFile file;
  };
  enum class Access { kRead, kWrite };

  template <class R>
  Result<void> answer(const Channel& channel, const R& request);
  Result<void> answer(const Channel& channel, const Release& request);

  Result<Status> handle(const Lookup& request);
  Result<Walk::Reply> handle(const Walk& request);
  Result<Status> handle(const GetStatus& request);
  Result<Status> handle(const SetStatus& request);
  Result<List::Reply> handle(const List& request);
  Result<Held> handle(const Open& request);
  Result<OpenSeveral::Reply> handle(const OpenSeveral& request);
  Result<Held> handle(const Create& request);
  Result<Status> handle(const Link& request);
  Result<Held> handle(const Remove& request);
  Result<Rename::Reply> handle(const Rename& request);
  Result<Done> handle(const Sync& request);
  Result<GetUsage::Reply> handle(const GetUsage& request);
  Result<Done> handle(const Consult& request);
  Result<std::string> handle(const GetXattr& request);
  Result<std::vector<std::string>> handle(const ListXattrs& request);
  Result<Status> handle(const SetXattr& request);
  Result<Handle> handle(const Watch& request);

  [[nodiscard]] bool is_pin(Handle handle) const { return handle >= trees_.size(); }
  [[nodiscard]] Result<Found> find(const Place& place, Access access) const;
  [[nodiscard]] Result<Found> find_directory(const Place& place, Access access) const;
  // The directory of `entry`.
  [[nodiscard]] Result<Found> find_parent(const Name& entry, Access access) const;
  // What is at `path`, whose last name is in `directory`. Fails with `if_hidden` if that is hidden.
  Result<HostFile> find_child(const Found& directory, Names path, int if_hidden);
  Result<void> check_visible(const Tree& tree, Names path, const Status& file, int if_hidden);
  // `found` is what is at `place`.
  [[nodiscard]] Standing standing(const Place& place, const Found& found) const;
  [[nodiscard]] Result<UniqueFd> open_for_writing(const HostFile& file) const;
  // EOPNOTSUPP for a file that has no extended attributes to show.
  [[nodiscard]] Result<UniqueFd> open_for_xattrs(const Found& found) const;
  Result<void> set_owner(const HostFile& file, std::optional<uint32_t> uid,
                         std::optional<uint32_t> gid) const;
  Result<HostFile> make(const Tree& tree, const HostFile& directory, const Create& request);

  // `status` as the sentry should see it.
  [[nodiscard]] Status shown(Status status) const;
  [[nodiscard]] Result<Status> current_status(const HostFile& file) const;
  [[nodiscard]] bool has_room_for_pin() const { return pins_.size() < max_pins_; }
  Handle new_handle();
  // The file's current status, with a pin if it is given a standing and there is room.
  Held hold(const Found& found, std::optional<Standing> standing);

  const std::vector<Tree> trees_;
  const Reopener reopener_;
  const IdMap users_;
  const IdMap groups_;
  const size_t max_pins_;
  Guard guard_;
  Watcher watcher_;
  std::unordered_map<Handle, Pin> pins_;
  Handle last_handle_ = 0;
  // What goes with the reply in hand: regular files, or the watcher's socket.
  std::vector<UniqueFd> enclosures_;
};

}  // namespace cordon::gofer
