// The files of tools/fuzz/program/world.h, as real ones.
#pragma once

#include <sys/types.h>

#include <memory>

#include "platform/base/unique_fd.h"
#include "tools/cordon/replay/board_file.h"

namespace cordon::replay {

Outcome<void> make_directory(const std::string& path, mode_t mode = 0755);
Outcome<UniqueFd> make_file(const std::string& path, mode_t mode, Bytes contents = {});
// These two fill an empty directory. The root gets the guest, /cow and the mount points.
Outcome<void> make_samples(const std::string& top);
Outcome<void> make_root(const std::string& top);

// A private directory. A process of its own removes it, so that it goes even if this one is killed.
class TemporaryTree {
 public:
  // Call it while this process has one thread.
  static Outcome<std::unique_ptr<TemporaryTree>> create(const std::string& parent);
  TemporaryTree(std::string path, pid_t janitor, UniqueFd lifeline)
      : path_(std::move(path)), janitor_(janitor), lifeline_(std::move(lifeline)) {}
  TemporaryTree(const TemporaryTree&) = delete;
  TemporaryTree& operator=(const TemporaryTree&) = delete;
  ~TemporaryTree();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  pid_t janitor_;
  UniqueFd lifeline_;
};

}  // namespace cordon::replay
