// What a layer knows of itself. The guest can reach none of it. Users keep these on disk, so any
// change to them needs a new version of the format (layer.h).
#pragma once

#include "gofer/server/config.h"

namespace cordon::layer {

// A tree of the sandbox whose changes the layer holds.
struct StoredTree {
  std::string target;  // In the sandbox.
  // The host's tree beneath the changes, and the rules that it last had: see gofer::Export. Empty
  // if the tree starts out empty.
  std::string source;
  std::vector<std::string> hidden;
  bool public_only = false;
  std::vector<gofer::Rule> rules;
  // The mount points and files that Cordon makes in it, relative to `target`.
  std::vector<std::string> prepared;
  bool is_git_directory = false;  // That of a linked work tree, which lies outside the workspace.

  WIRE_FIELDS(target, source, hidden, public_only, rules, prepared, is_git_directory);
};

// What the host had at a path of the workspace when the sandbox changed it.
struct Base {
  enum class Kind : uint8_t {
    kAbsent,   // And so was everything below.
    kSeen,     // The file that the other members describe.
    kChanged,  // Not known, for the host changed it while the sandbox ran.
    kUnseen,   // Something that the sandbox was never shown.
  };

  Kind kind = Kind::kAbsent;
  std::string path;
  uint32_t mode = 0;
  uint32_t links = 0;
  uint64_t number = 0;
  uint64_t size = 0;
  gofer::Time modified;
  gofer::Time changed;
  uint64_t digest = 0;  // If it is known: see repository.h.

  WIRE_FIELDS(kind, path, mode, links, number, size, modified, changed, digest);
};

struct Manifest {
  std::string workspace;  // Empty if there is none.
  std::vector<StoredTree> trees;
  std::vector<Base> bases;
  // When the last sandbox started, until `bases` has caught up with what it did.
  std::optional<gofer::Time> running_since;
  uint64_t space = 0;  // On disk. Measured only for the shelf.

  WIRE_FIELDS(workspace, trees, bases, running_since, space);
};

}  // namespace cordon::layer
