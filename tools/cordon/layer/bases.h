// Tells the sandbox's changes to the workspace from those that the host has made meanwhile.
//
// The sentry is not asked. After each run the launcher notes what the host has at each changed
// path, and the host's ctimes say whether it was already so when the run began.
#pragma once

#include "tools/cordon/layer/pairs.h"

namespace cordon::layer {

class Bases {
 public:
  Bases(const Manifest& manifest, const View& view);

  [[nodiscard]] Base of(const Pair& pair) const;
  // One for each path that the layer now has a say in.
  [[nodiscard]] Result<std::vector<Base>> renewed() const;

 private:
  [[nodiscard]] const Base* recorded(const std::string& path) const;
  [[nodiscard]] Base past_touches(const Base& base, const Pair& pair) const;
  [[nodiscard]] bool has_been_moved(const std::string& directory) const;

  const View& view_;
  std::map<std::string, Base> bases_;
  std::optional<gofer::Time> running_since_;
};

Base base_for(const std::string& path, const Status& file);
// Whether `file` has not changed since `base`, which is kSeen, was taken.
bool is_still(const Base& base, const Status& file);

// Whether to put the layer's side of `pair` in place would undo something of the host's.
bool is_conflict(const Base& base, const Pair& pair);
// Whether the sandbox has changed the mode of what stays a directory.
bool has_new_mode(const Base& base, const Pair& pair);
// Whether the host's file is one that the sandbox cannot have meant to remove.
bool is_unseen(const Base& base, const Pair& pair);

}  // namespace cordon::layer
