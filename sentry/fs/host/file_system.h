#pragma once

#include <map>

#include "platform/base/budget.h"
#include "sentry/fs/host/commons.h"
#include "sentry/fs/host/gofer.h"
#include "sentry/fs/host/growth.h"
#include "sentry/fs/host/open_ahead.h"
#include "sentry/kernel/lock.h"

namespace cordon::sentry {

class HostInode;

// When something was asked of the host, as a Kernel::unique_id.
using Stamp = uint64_t;
inline constexpr Stamp kOutOfDate = 0;

// What the gofer found along the rest of a path, for the lookups that are about to come.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(std::vector<std::string> names, gofer::Walk::Reply found, Stamp stamp)
      : names_(std::move(names)), found_(std::move(found)), stamp_(stamp) {}

  [[nodiscard]] Stamp stamp() const { return stamp_; }
  [[nodiscard]] std::optional<Result<gofer::Status>> find(const gofer::Status& directory,
                                                          std::string_view name) const;

 private:
  std::vector<std::string> names_;
  gofer::Walk::Reply found_;
  Stamp stamp_ = kOutOfDate;
};

// One export of a gofer.
class HostFileSystem : public FileSystem, public std::enable_shared_from_this<HostFileSystem> {
 public:
  HostFileSystem(std::shared_ptr<Gofer> gofer, gofer::Handle root, CachePolicy policy);

  Result<FileSystemUsage> usage(Task& task) override;
  Result<void> sync(Task& task) override;

  [[nodiscard]] Gofer& gofer() const { return *gofer_; }
  [[nodiscard]] gofer::Handle root() const { return root_; }
  [[nodiscard]] bool writable() const { return writable_; }
  Growth& growth() { return growth_; }
  HostCommons& commons() { return commons_; }
  OpenAhead& open_ahead() { return open_ahead_; }

  // The cache policy, all of it.
  // Whether a name stands for the same file until the guest changes it.
  [[nodiscard]] bool trusts_names() const { return policy_ == CachePolicy::kExclusive; }
  // Whether nothing changes at all, so that a listing can answer for each name, present or not.
  [[nodiscard]] bool is_frozen() const { return trusts_names() && !writable_; }
  // Whether attributes that were asked for at `stamp` will do for the call that `task` is in.
  [[nodiscard]] bool is_current(const Task& task, Stamp stamp) const;
  // The same for a file with a descriptor, which is cheap to ask and whose size must match its
  // data.
  [[nodiscard]] static bool is_from_this_call(const Task& task, Stamp stamp);

  // What the last call found under `name`, if that was a look ahead and is current.
  [[nodiscard]] std::optional<Result<gofer::Status>> foreseen(const Task& task,
                                                              const gofer::Status& directory,
                                                              std::string_view name) const;
  void set_lookahead(Lookahead lookahead) { lookahead_ = std::move(lookahead); }

  // Held from reading the names that lead to a file until the answer has been taken in. So the
  // sentry's picture changes in the order in which the gofer changed the host, and no request names
  // a path that a rename ahead of it has made false.
  SleepingMutex::Guard take_turn(Task& task) { return {task, turn_, LockRank::kLayer}; }

  // The caller has the turn.
  template <class R, class... Descriptors>
  Result<typename R::Reply> call(Task& task, R request, Descriptors&&... descriptors) {
    last_call_ = new_stamp();
    auto reply =
        unlocked(task, [&] { return gofer_->client().call(std::move(request), descriptors...); });
    // The host has put something else where the file was.
    if (reply.failed_with(ESTALE) || reply.failed_with(ELOOP)) return Errno{ENOENT};
    return reply;
  }
  [[nodiscard]] Stamp last_call() const { return last_call_; }
  [[nodiscard]] Stamp new_stamp() const;

  // The inode number that the guest sees. EOVERFLOW when they have run out.
  Result<uint64_t> number_of(gofer::Identity identity);

  // The inode that stands for this host file, if it has one.
  [[nodiscard]] std::shared_ptr<HostInode> find_inode(const gofer::Status& status) const;
  [[nodiscard]] Result<Charge> reserve_inode(size_t link_target_size) const;
  // A nameless inode, which from now on is the one that stands for its host file.
  std::shared_ptr<HostInode> make_inode(gofer::Status status, Charge charge);
  void enrol(HostInode& inode);
  void withdraw(const HostInode& inode);

  std::optional<std::array<uint32_t, 2>> owner;  // A user and a group, in place of the host's.

 private:
  // A file's identity and type; and a directory's mount, since it must have only one parent.
  using Key = std::tuple<gofer::Identity, uint32_t, uint64_t>;
  static Key key_of(const gofer::Status& status);

  std::shared_ptr<Gofer> gofer_;
  gofer::Handle root_;
  CachePolicy policy_;
  bool writable_;
  Growth growth_;
  HostCommons commons_;
  OpenAhead open_ahead_{gofer_->idle_files()};
  SleepingMutex turn_;
  Stamp last_call_;
  Lookahead lookahead_;
  std::map<Key, HostInode*> inodes_;
  // From a host device and the top bits of a host number, to the top bits of the guest's number.
  std::map<gofer::Identity, uint16_t> number_prefixes_;
};

}  // namespace cordon::sentry
