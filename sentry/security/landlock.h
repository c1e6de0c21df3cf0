// Landlock for the guest: a task's own limits on the files and ports that it uses. The sentry
// enforces them; they have nothing to do with the Landlock that confines the sentry.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sentry/abi/filter.h"
#include "sentry/kernel/credentials.h"
#include "sentry/vfs/file_type.h"
#include "sentry/vfs/path.h"

namespace cordon::sentry::landlock {

inline constexpr uint32_t kAbiVersion = 6;

// The values are those of LANDLOCK_ACCESS_FS_*, LANDLOCK_ACCESS_NET_* and LANDLOCK_SCOPE_*.
using Rights = uint64_t;
inline constexpr Rights kExecute = 1 << 0;
inline constexpr Rights kWriteFile = 1 << 1;
inline constexpr Rights kReadFile = 1 << 2;
inline constexpr Rights kReadDirectory = 1 << 3;
inline constexpr Rights kRemoveDirectory = 1 << 4;
inline constexpr Rights kRemoveFile = 1 << 5;
inline constexpr Rights kRefer = 1 << 13;
inline constexpr Rights kTruncate = 1 << 14;
inline constexpr Rights kControlDevice = 1 << 15;
inline constexpr Rights kAllFileSystemRights = (1 << 16) - 1;
// Those that make sense for a file that is no directory.
inline constexpr Rights kFileRights =
    kExecute | kWriteFile | kReadFile | kTruncate | kControlDevice;
inline constexpr Rights kBindPort = 1 << 0;
inline constexpr Rights kConnectPort = 1 << 1;
inline constexpr Rights kAbstractSockets = 1 << 0;
inline constexpr Rights kSignals = 1 << 1;

Rights right_to_make(FileType type);
Rights right_to_remove(FileType type);

class Ruleset {
 public:
  static Result<Ruleset> create(Budget& heap, const LandlockRuleset& handled);
  [[nodiscard]] Result<Ruleset> copy(Budget& heap) const;

  [[nodiscard]] const LandlockRuleset& handled() const { return handled_; }
  Result<void> allow(const std::shared_ptr<Dentry>& beneath, Rights rights);
  Result<void> allow(uint16_t port, Rights rights);

  // What the rules for this place and for those above it give, with all that is not handled.
  [[nodiscard]] Rights rights_at(const Path& path) const;
  [[nodiscard]] Rights rights_at(uint16_t port) const;

 private:
  struct Rule {
    std::shared_ptr<Dentry> held;  // So that the name goes on standing for the same Inode.
    Rights rights = 0;
  };

  Ruleset(const LandlockRuleset& handled, Charge charge)
      : handled_(handled), charge_(std::move(charge)) {}

  LandlockRuleset handled_;
  std::map<const Inode*, Rule> files_;
  std::map<uint16_t, Rights> ports_;
  Charge charge_;
};

// A ruleset that a task has taken on, on top of any earlier ones. It never changes.
class Domain {
 public:
  // E2BIG if there would be too many.
  static Result<std::shared_ptr<const Domain>> create(std::shared_ptr<const Domain> outer,
                                                      Ruleset rules);
  Domain(std::shared_ptr<const Domain> its_outer, Ruleset its_rules)
      : outer(std::move(its_outer)), rules(std::move(its_rules)) {}

  const std::shared_ptr<const Domain> outer;
  const Ruleset rules;
};

// What `who` may do at `path`, and beneath it.
Rights rights_at(const Credentials& who, const Path& path);
// These give EACCES.
Result<void> check(const Credentials& who, const Path& path, Rights wanted);
Result<void> check_port(const Credentials& who, uint16_t port, Rights wanted);
// For a link or a rename that puts `file`, which is in `from`, in `to`. EXDEV if the rules do not
// let it change directories, or it would gain rights there.
Result<void> check_move(const Credentials& who, const Path& file, const Path& from, const Path& to);
// EPERM, since a change of mounts would change what the rules mean.
Result<void> check_mounting(const Credentials& who);

// Whether `theirs` is bound by every domain that binds `ours`, or by each of those with this scope.
bool may_reach(const Credentials& ours, const Credentials& theirs);
bool may_reach(const Credentials& ours, const Domain* theirs, Rights scope);
inline bool may_signal(const Credentials& ours, const Credentials& theirs) {
  return may_reach(ours, theirs.domain.get(), kSignals);
}

}  // namespace cordon::sentry::landlock
