#pragma once

#include <cstdint>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::jail {

enum class Access { kRead, kReadWrite };
enum class Network { kNone, kHost };

// The version of Landlock's interface, from 1 up. ENOSYS or EOPNOTSUPP if the host has none.
Result<int> landlock_abi();

// Denies all that the host's Landlock knows how to deny: files, tracing, and in later versions TCP,
// abstract sockets and signals.
class Ruleset {
 public:
  // With the host's network it may connect by TCP, but still not bind.
  static Result<Ruleset> create(Network network);

  // Version 1 refuses every rename and link from one directory to another.
  [[nodiscard]] bool can_allow_moves() const;
  // Excepts a file, or a directory and all beneath it. Never allows executing or making devices.
  Result<void> allow(int fd, Access access);
  // Binds the calling thread and its descendants. Needs no_new_privs.
  Result<void> enforce() const;

 private:
  Ruleset(UniqueFd fd, uint64_t handled) : fd_(std::move(fd)), handled_(handled) {}

  UniqueFd fd_;
  uint64_t handled_;
};

}  // namespace cordon::jail
