// Holds each change to its export's rules, and tells the launcher what is refused and what is done.
#pragma once

#include <set>

#include "gofer/server/tree.h"
#include "platform/base/channel.h"

namespace cordon::gofer {

// A file as the rules see it. One stays with each pin, since a pin has no path.
struct Standing {
  std::string path;  // For notices.
  std::optional<Notice::Kind> protection;
};

class Guard {
 public:
  struct Options {
    std::shared_ptr<Channel> launcher;  // If null, nobody is told.
    bool tells_of_writes = false;
    bool asks = false;
  };

  explicit Guard(Options options) : options_(std::move(options)) {}

  [[nodiscard]] Standing standing(const Tree& tree, Names path, const Status& file) const;

  // These give EROFS for what is protected, unless the user allows it, and EACCES for a name that
  // would be hidden.
  Result<void> admit(const Standing& file, Operation operation);
  Result<void> admit_creation(const Tree& tree, Names path, uint32_t type);
  // Also EBUSY if the move would bring something hidden into sight, and EXDEV if there is too much
  // to check, since programs then move one file at a time.
  Result<void> admit_move(const Tree& tree, Names from, const Status& moved, Names to,
                          const std::optional<Standing>& displaced = {});
  // For a private layer, where hidden names are the guest's to use.
  Result<void> admit_private(const Tree& tree, const Intent& intent);

  void note_look_at_hidden(const Tree& tree, Names path);
  void note_done(const Tree& tree, Operation operation, const std::string& path,
                 const std::string& destination = {});
  void note_done(const Tree& tree, Operation operation, Names path, Names destination = {});

 private:
  struct Move;

  Result<void> check_new_name(const Tree& tree, Names path, const Spot& spot, uint32_t type);
  Result<void> admit_directory_move(const Tree& tree, Names from, Names to, bool is_private);
  void refuse(const Notice& notice);
  void send(const Notice& notice) const;

  Options options_;
  std::set<std::vector<std::byte>> told_;
  std::string allowed_last_;
};

}  // namespace cordon::gofer
