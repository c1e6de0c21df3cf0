// Another program's file of settings, which is read and then replaced in one step.
#pragma once

#include <sys/stat.h>

#include <string>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::cli {

class SettingsFile {
 public:
  // Follows symlinks, even to a file that is missing. That reads as empty, and its directories are
  // made. Waits until no other SettingsFile is open in the same directory.
  static Outcome<SettingsFile> open(const std::string& path);

  [[nodiscard]] const std::string& text() const { return text_; }
  // Keeps the file's owner, mode and extended attributes. After a failure it is as it was.
  Outcome<void> replace(std::string_view text) const;

 private:
  SettingsFile() = default;

  Outcome<void> read();
  Outcome<void> pass_attributes_to(int successor) const;

  std::string path_;  // Does not end in a symlink.
  UniqueFd directory_;
  UniqueFd file_;  // Invalid if it is missing.
  struct stat status_ {};
  std::string text_;
};

}  // namespace cordon::cli
