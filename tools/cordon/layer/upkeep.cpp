#include "tools/cordon/layer/upkeep.h"

#include <fcntl.h>

#include <cstdio>
#include <set>

#include <fmt/core.h>

namespace cordon::layer {
namespace {

constexpr const char* kDraft = "draft";

// Puts things in a tree, and takes them out, in one step each.
class Workshop {
 public:
  static Result<Workshop> open(const View& view) {
    const UniqueFd reserved =
        TRY(provide_directory(view.upper_fd(), std::string(overlay::kReserved)));
    UniqueFd work = TRY(provide_directory(reserved.get(), std::string(overlay::kWork)));
    TRY(remove_tree(work.get(), kDraft));
    return Workshop(view, std::move(work));
  }

  // `file` is the host's.
  Result<void> copy(const File& file, const std::string& path) const {
    if (file.type() == S_IFLNK) {
      // A link of that kind would be taken for a stub.
      if (file.link_target.starts_with(overlay::kMarker)) return Errno{EINVAL};
      TRY(checked(symlinkat(file.link_target.c_str(), work_.get(), kDraft)));
    } else if (file.type() == S_IFDIR) {
      const UniqueFd draft = TRY(provide_directory(work_.get(), kDraft));
      TRY(checked(fchmod(draft.get(), (file.mode & ACCESSPERMS) | S_IRWXU)));
    } else if (file.type() == S_IFREG) {
      const UniqueFd contents = TRY(view_.open_contents(file));
      const UniqueFd draft = TRY(create_file(work_.get(), kDraft));
      TRY(copy_contents(contents.get(), draft.get()));
      const uint32_t mode = file.key.empty() ? file.mode & ACCESSPERMS : S_IWUSR;
      TRY(checked(fchmod(draft.get(), mode | S_IRUSR)));
      ignore(set_modified(draft.get(), file.modified));  // A record's time may be nonsense.
    } else {
      return {};
    }
    return put_draft_at(path);
  }

  Result<void> make_opaque(const std::string& directory) const {
    overlay::Record record = TRY(read_record(view_.upper_fd(), record_path(directory)));
    record.origin.reset();
    const UniqueFd draft = TRY(create_file(work_.get(), kDraft));
    TRY(write_all(draft.get(), wire::encode(record)));
    return put_draft_at(record_path(directory));
  }

  Result<void> remove(const std::string& path) const {
    const UniqueFd directory = TRY(open_directory(view_.upper_fd(), directory_of(path)));
    TRY(checked(renameat(directory.get(), name_of(path).c_str(), work_.get(), kDraft)));
    return remove_tree(work_.get(), kDraft, [&](const Status& link) { release_stub(link); });
  }

 private:
  Workshop(const View& view, UniqueFd work) : view_(view), work_(std::move(work)) {}

  Result<void> put_draft_at(const std::string& path) const {
    const std::string above = directory_of(path);
    const UniqueFd outer = TRY(open_directory(view_.upper_fd(), directory_of(above)));
    // What the guest calls .cordon is in a directory that may be missing.
    const UniqueFd directory =
        TRY(provide_directory(outer.get(), above.empty() ? "." : name_of(above)));
    return checked(renameat(work_.get(), kDraft, directory.get(), name_of(path).c_str()));
  }

  void release_stub(const Status& link) const {
    if (link.links != 1 || !link.link_target.starts_with(overlay::kMarker)) return;
    const std::string key = link.link_target.substr(overlay::kMarker.size());
    if (!overlay::is_key(key)) return;
    const auto files = open_directory(view_.upper_fd(), stub_file_path(""));
    if (!files.ok()) return;
    for (const std::string& name : {key, overlay::body_name(key)})
      unlinkat(files->get(), name.c_str(), 0);
  }

  const View& view_;
  UniqueFd work_;
};

class Settlement {
 public:
  Settlement(const View& view, const Workshop& workshop) : view_(view), workshop_(workshop) {}

  // What cannot be read is not applied, and neither is anything below it.
  Outcome<void> settle(const File& directory, const std::string& path, size_t depth) {
    const bool has_moved = directory.lower && directory.lower != path;
    auto entries = depth >= kMaxDepth ? Errno{ENAMETOOLONG}
                   : has_moved        ? view_.entries(directory)
                                      : view_.own_entries(directory);
    if (!entries.ok()) return has_moved ? explain(path, entries.error()) : Outcome<void>();
    for (auto& [name, entry] : *entries) {
      if (!entry.ok() || !*entry) continue;
      File& file = **entry;
      const std::string inner = child_path(path, name);
      if (!file.upper && file.lower && file.lower != inner) {
        const std::string home = file.key.empty() ? upper_path(*directory.upper, name)
                                                  : stub_file_path(overlay::body_name(file.key));
        const Result<void> copied = workshop_.copy(file, home);
        if (!copied.ok()) return explain(inner, copied.error());
        file.upper = home;
      }
      if (file.type() == S_IFDIR && file.upper) TRY(settle(file, inner, depth + 1));
    }
    if (!has_moved) return {};
    // One with no record follows its parent.
    const Result<void> closed = workshop_.make_opaque(*directory.upper);
    return closed.ok() || closed.failed_with(ENOENT) ? Outcome<void>()
                                                     : explain(path, closed.error());
  }

 private:
  static Failure explain(const std::string& path, Errno error) {
    return failure(fmt::format("cannot copy {}, which the sandbox moved, into the layer", path),
                   error);
  }

  const View& view_;
  const Workshop& workshop_;
};

Result<void> prune_directory(const View& view, const Workshop& workshop, const File& directory,
                             const std::set<std::string>& needed, size_t depth) {
  if (depth >= kMaxDepth) return {};
  const View::Entries entries = TRY(view.own_entries(directory));
  for (const auto& [name, entry] : entries) {
    const std::string path = child_path(*directory.lower, name);
    if (!needed.contains(path)) {
      TRY(workshop.remove(upper_path(*directory.upper, name)));
    } else if (entry.ok() && *entry && (*entry)->type() == S_IFDIR && (*entry)->lower == path) {
      TRY(prune_directory(view, workshop, **entry, needed, depth + 1));
    }
  }
  return {};
}

}  // namespace

Outcome<void> settle_moves(const View& view) {
  const std::string what = "cannot write to the layer";
  if (TRY(names_in(view.upper_fd()).context(what)).empty()) return {};
  const Workshop workshop = TRY(Workshop::open(view).context(what));
  return Settlement(view, workshop).settle(TRY(view.root().context(what)), "", 0);
}

Result<void> prune(const View& view, const std::vector<Change>& changes) {
  std::set<std::string> needed;
  for (const Change& change : changes) {
    for (std::string path = change.path; !path.empty(); path = directory_of(path)) {
      if (!needed.insert(path).second) break;
    }
  }
  const Workshop workshop = TRY(Workshop::open(view));
  return prune_directory(view, workshop, TRY(view.root()), needed, 0);
}

}  // namespace cordon::layer
