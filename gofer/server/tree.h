#pragma once

#include "gofer/server/host_file.h"
#include "gofer/server/rules.h"

namespace cordon::gofer {

// EINVAL or ENAMETOOLONG unless `name` could be an entry of a directory, other than "." and "..".
Result<void> check_name(std::string_view name);
// The same for each name, and for their number.
Result<void> check_names(Names names);

// An open export. It alone decides which host files the sentry can reach.
class Tree {
 public:
  // `root` is an O_PATH descriptor of what `description.path` names.
  static Outcome<Tree> open(const Export& description, UniqueFd root);

  [[nodiscard]] const Export& description() const { return *description_; }
  [[nodiscard]] bool writable() const { return description_->writable; }
  [[nodiscard]] const HostFile& root() const { return root_; }
  [[nodiscard]] Spot spot(Names names) const { return top_.descendant(names); }

  // ENOENT for what is hidden, as for what is missing.
  [[nodiscard]] Result<HostFile> find(Names names) const;
  // Whether the directory at `names` has such an entry, hidden or not.
  [[nodiscard]] bool has_entry(Names names, const std::string& name) const;

  // Whether this file is hidden at this spot, or by whichever name.
  [[nodiscard]] bool hides(const Spot& spot, const Status& file) const;
  [[nodiscard]] bool hides_by_status() const {
    return description_->public_only || !hidden_files_.empty();
  }
  [[nodiscard]] bool may_list(const Spot& spot, const Status& directory) const;
  [[nodiscard]] bool has_protected_paths() const;
  // Whether this is another name for a file that a rule spells out.
  [[nodiscard]] bool protects(const Status& file) const;
  // Whether the contents of `file` are off limits, as /proc's are in an export of "/".
  [[nodiscard]] Result<bool> is_sealed(const HostFile& file) const;

 private:
  Tree(HostFile root, std::shared_ptr<const Export> description)
      : root_(std::move(root)), description_(std::move(description)), top_(description_->rules) {}

  void follow_links_of(const Rule& rule);
  [[nodiscard]] Result<void> check_ancestors(Names names) const;

  HostFile root_;
  std::shared_ptr<const Export> description_;  // Its rules include the hidden paths.
  Spot top_;
  // What some paths held at the start. It stays hidden, or protected, under another name. Holding
  // it keeps its number from being used again.
  std::vector<HostFile> hidden_files_;
  std::vector<HostFile> protected_files_;
};

}  // namespace cordon::gofer
