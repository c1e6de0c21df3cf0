#pragma once

#include <deque>

#include "sentry/fs/host/gofer.h"

namespace cordon::sentry {

// Files of a frozen file system that were opened before the guest asked for them. They count among
// the gofer's idle files, and go as those do.
class OpenAhead {
 public:
  struct File {
    gofer::Status status;
    UniqueFd descriptor;
  };

  explicit OpenAhead(Cache& idle_files) : idle_files_(idle_files) {}
  OpenAhead(const OpenAhead&) = delete;
  OpenAhead& operator=(const OpenAhead&) = delete;
  ~OpenAhead();

  // The caller is about to take the first.
  void add(gofer::OpenSeveral::Reply opened, std::vector<UniqueFd> descriptors);
  std::optional<File> take(gofer::Identity identity);

 private:
  // Enough for a walk to come back to a few directories that it has left halfway.
  static constexpr size_t kMaxFiles = 4 * gofer::OpenSeveral::kMaxNames;

  Cache& idle_files_;
  std::deque<std::weak_ptr<File>> files_;  // The newest first.
};

}  // namespace cordon::sentry
