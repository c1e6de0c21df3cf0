// Starting this binary again, as one of a sandbox's processes.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::jail {

// The number that a role's first handle has. The others follow.
inline constexpr int kFirstHandle = 3;

// However many the caller may have, a role may have no more.
inline constexpr uint64_t kMaxDescriptors = 1 << 20;

// What all the roles of a sandbox have in common.
struct Surroundings {
  // The write end of a pipe that only the caller reads. It becomes descriptors 0, 1 and 2, and by
  // it a role tells whether the caller is still there.
  int diagnostics;
  std::vector<int> cgroups;  // A Cgroup's entrances.
};

struct RoleOptions {
  const char* name;  // Its argv[0], and its only argument.
  Surroundings surroundings;
  std::span<const int> handles;
  // Whether it acts on host files as the caller. For root that rules out a user namespace. In
  // one, the caller is 0:0 and all other owners have the overflow ids (65534).
  bool keeps_identity = false;
  // With that: one that the caller has power over, as whose root it is to act instead.
  int user_namespace = -1;
};

// A running role, and the leader of a process group that its descendants cannot leave. Destroying
// it kills them all.
class Role {
 public:
  struct Ending {
    bool killed;
    std::string text;  // Such as "exited with status 1".
  };

  // The new process has no environment, no other descriptors, a session of its own, every signal
  // blocked, as many open files as it may, and no core dumps. Where the host allows, it is the
  // first of a pid namespace, with the capabilities that a Cell needs. Call this on a thread that
  // lasts as long as the role should.
  static Outcome<Role> start(const RoleOptions& options);

  Role(Role&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), pidfd_(std::move(other.pidfd_)) {}
  ~Role();

  // Readable once the process has ended.
  [[nodiscard]] int pidfd() const { return pidfd_.get(); }
  // Its id, and its process group's, until it is reaped.
  [[nodiscard]] pid_t pid() const { return pid_; }
  void kill() const;
  // Kills what is left, and waits for all of it.
  Ending reap();
  // For one that has closed its channel, and may be about to exit. A kill would hide its status.
  Ending reap_after(int milliseconds);

 private:
  Role(pid_t pid, UniqueFd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid_;  // 0 once reaped.
  UniqueFd pidfd_;
};

}  // namespace cordon::jail
