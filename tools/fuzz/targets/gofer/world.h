// The exports that the gofer serves, the files around them, and what may become of each file.
#pragma once

#include "gofer/server/tree.h"
#include "tools/fuzz/common/scratch/confinement.h"

namespace cordon::fuzz {

class World {
 public:
  enum class Care : uint8_t {
    kFree,
    kProtected,  // It neither changes nor moves, unless the user allows it.
    kReadOnly,   // It neither changes nor moves.
    kSecret,     // It does not change, and the sentry learns nothing of it.
  };

  explicit World(const Scratch& scratch);

  [[nodiscard]] std::vector<gofer::Tree> open_exports() const;
  [[nodiscard]] Care care_of(gofer::Identity file) const;
  [[nodiscard]] bool may_change(gofer::Identity file) const;
  // The user has said yes to a question.
  void lift_protection() { is_protecting_ = false; }

  // That nothing has changed, or been made, which should not have.
  void check() const;

 private:
  struct Known {
    const char* path;
    Care care;
    UniqueFd descriptor;
    struct stat status;
  };

  [[nodiscard]] const Known* find(ino_t number) const;
  void check_unchanged(const Known& file) const;
  void check_names() const;

  const Scratch& scratch_;
  std::vector<Known> known_;
  bool is_protecting_ = true;
};

}  // namespace cordon::fuzz
