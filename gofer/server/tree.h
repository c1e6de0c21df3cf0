#pragma once

#include <span>

#include "gofer/server/config.h"
#include "gofer/server/host_file.h"

namespace cordon::gofer {

// The way from the root of an export to a file.
using Names = std::span<const std::string>;

// EINVAL or ENAMETOOLONG unless `name` could be an entry of a directory, other than "." and "..".
Result<void> check_name(std::string_view name);

// An open export. It alone decides which host files the sentry can reach.
class Tree {
 public:
  // `root` is an O_PATH descriptor of what `description.path` names.
  static Outcome<Tree> open(const Export& description, UniqueFd root);

  [[nodiscard]] bool writable() const { return writable_; }
  [[nodiscard]] const HostFile& root() const { return root_; }

  // ENOENT for what is hidden, as for what is missing.
  [[nodiscard]] Result<HostFile> find(Names names) const;

  // Whether the entry `name` of `directory` is hidden, whatever it holds.
  [[nodiscard]] bool hides(Names directory, std::string_view name) const;
  // Whether a hidden path passes through that entry, so that moving it would move the path too.
  [[nodiscard]] bool hides_below(Names directory, std::string_view name) const;
  // Whether this file is hidden, by whichever name.
  [[nodiscard]] bool hides(const Status& file) const;
  [[nodiscard]] bool hides_by_status() const { return public_only_ || !hidden_files_.empty(); }
  [[nodiscard]] bool may_list(const Status& directory) const;
  // Whether the contents of `file` are off limits, as /proc's are in an export of "/".
  [[nodiscard]] Result<bool> is_sealed(const HostFile& file) const;

 private:
  Tree(HostFile root, const Export& description)
      : root_(std::move(root)),
        writable_(description.writable),
        public_only_(description.public_only) {}

  Outcome<void> hide(const std::string& path);
  [[nodiscard]] Result<void> check_ancestors(Names names) const;

  HostFile root_;
  bool writable_;
  bool public_only_;
  std::vector<std::vector<std::string>> hidden_paths_;
  // What those paths held at the start. It stays hidden under another name: a link, or another
  // spelling where the host ignores case. Holding it keeps its number from being used again.
  std::vector<HostFile> hidden_files_;
};

}  // namespace cordon::gofer
