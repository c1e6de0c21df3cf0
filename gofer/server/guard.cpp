#include "gofer/server/guard.h"

#include <fcntl.h>

#include "gofer/server/git_files.h"

namespace cordon::gofer {
namespace {

using Effect = Rule::Effect;
using Kind = Notice::Kind;
using Path = std::vector<std::string>;

// Without an audit, the user hears of this many refusals, once each.
constexpr size_t kMaxTold = 256;
// How many entries below a directory are looked at before it moves, and how far down.
constexpr size_t kMaxChecked = 100'000;
constexpr size_t kMaxCheckedDepth = 64;

std::string host_path(const Tree& tree, Names names) {
  std::string path = tree.description().path;
  for (const std::string& name : names) {
    if (path.size() >= Notice::kMaxPath) break;
    path.append(path.ends_with('/') ? "" : "/").append(name);
  }
  return path.substr(0, Notice::kMaxPath);
}

auto head_finder(const Tree& tree) {
  return [&tree](Names directory) { return tree.has_entry(directory, "HEAD"); };
}

std::optional<Kind> protection_of(const Tree& tree, Names path, uint32_t type) {
  if (tree.has_protected_paths() && tree.spot(path).is_protected(type)) return Kind::kProtected;
  if (tree.description().protects_git && controls_git(path, type, head_finder(tree))) {
    return Kind::kGitFile;
  }
  return std::nullopt;
}

// A link could send what the host later keeps there to a place that no rule covers.
std::optional<Kind> protection_of_new(const Tree& tree, Names path, uint32_t type) {
  if (type == S_IFLNK && tree.spot(path).leads_to(Effect::kProtect)) return Kind::kProtected;
  return protection_of(tree, path, type);
}

bool would_be_hidden(const Spot& spot, uint32_t type) {
  if (type == S_IFLNK && (spot.leads_to(Effect::kHide) || spot.leads_to(Effect::kConceal))) {
    return true;
  }
  return spot.is_hidden(type) || (type != S_IFDIR && spot.is_hidden(S_IFREG));
}

bool needs_checking_below(const Spot& from, const Spot& to) {
  return !from.is_like(to) || from.may_hold(Effect::kProtect);
}

Result<std::vector<std::pair<std::string, uint32_t>>> entries_of(const UniqueFd& directory,
                                                                 size_t& allowance) {
  std::vector<std::pair<std::string, uint32_t>> entries;
  const auto rest = TRY(read_directory(directory.get(), 0, [&](const dirent64& record) {
    if (!check_name(record.d_name).ok()) return true;
    auto type = static_cast<uint32_t>(DTTOIF(record.d_type));
    if (record.d_type == DT_UNKNOWN)
      type = status_at(directory.get(), record.d_name).value_or({}).type();
    entries.emplace_back(record.d_name, type);
    return --allowance != 0;
  }));
  if (rest) return Errno{EXDEV};
  return entries;
}

}  // namespace

// The contents of a directory that is about to move.
struct Guard::Move {
  Guard& guard;
  const Tree& tree;
  Path from;
  Path to;
  bool is_private;
  size_t allowance = kMaxChecked;

  Result<void> check_directory(int fd, const Spot& old_spot, const Spot& new_spot, size_t depth) {
    if (depth == kMaxCheckedDepth) return Errno{EXDEV};
    const auto entries =
        TRY(entries_of(TRY(open_beneath(fd, ".", O_RDONLY | O_DIRECTORY)), allowance));
    for (const auto& [name, type] : entries) {
      from.push_back(name);
      to.push_back(name);
      const Spot old_child = old_spot.child(name);
      const Spot new_child = new_spot.child(name);
      TRY(check_entry(old_child, new_child, type));
      if (type == S_IFDIR && needs_checking_below(old_child, new_child)) {
        const UniqueFd child = TRY(open_beneath(fd, name, O_PATH));
        TRY(check_directory(child.get(), old_child, new_child, depth + 1));
      }
      from.pop_back();
      to.pop_back();
    }
    return {};
  }

  Result<void> check_entry(const Spot& old_spot, const Spot& new_spot, uint32_t type) {
    const bool was_hidden = old_spot.is_hidden(type);
    if (!is_private && was_hidden && !new_spot.is_hidden(type)) {
      if (!old_spot.is_concealed()) guard.note_look_at_hidden(tree, from);
      return Errno{EBUSY};
    }
    if (!is_private && !would_be_hidden(old_spot, type)) {
      TRY(guard.check_new_name(tree, to, new_spot, type));
    }
    if (old_spot.is_protected(type)) {
      return guard.admit({host_path(tree, from), Kind::kProtected}, Operation::kRename);
    }
    if (new_spot.is_protected(type) || (type == S_IFLNK && new_spot.leads_to(Effect::kProtect))) {
      return guard.admit({host_path(tree, to), Kind::kProtected}, Operation::kCreate);
    }
    return {};
  }
};

Standing Guard::standing(const Tree& tree, Names path, const Status& file) const {
  Standing standing{.protection = protection_of(tree, path, file.type())};
  if (tree.protects(file)) standing.protection = Kind::kProtected;
  if (standing.protection || options_.tells_of_writes) standing.path = host_path(tree, path);
  return standing;
}

Result<void> Guard::admit(const Standing& file, Operation operation) {
  if (!file.protection) return {};
  // Programs set the mode and times of what they have just written.
  if (operation == Operation::kAttributes && file.path == allowed_last_) return {};
  allowed_last_.clear();
  Notice notice{*file.protection, operation, file.path};
  if (options_.asks && options_.launcher) {
    notice.is_question = true;
    send(notice);
    const auto answer = options_.launcher->receive();
    if (answer.ok() && wire::decode<bool>(answer->bytes).value_or(false)) {
      allowed_last_ = file.path;
      return {};
    }
    notice.is_question = false;
  }
  refuse(notice);
  return Errno{EROFS};
}

Result<void> Guard::check_new_name(const Tree& tree, Names path, const Spot& spot, uint32_t type) {
  if (!would_be_hidden(spot, type)) return {};
  if (!spot.is_concealed() && !spot.leads_to(Effect::kConceal)) {
    refuse({Kind::kHidden, Operation::kCreate, host_path(tree, path)});
  }
  return Errno{EACCES};
}

Result<void> Guard::admit_creation(const Tree& tree, Names path, uint32_t type) {
  TRY(check_new_name(tree, path, tree.spot(path), type));
  const std::optional<Kind> protection = protection_of_new(tree, path, type);
  if (!protection) return {};
  // That is what Linux would say, and mkdir -p goes on.
  if (tree.has_entry(path.first(path.size() - 1), path.back())) return Errno{EEXIST};
  return admit({host_path(tree, path), protection}, Operation::kCreate);
}

Result<void> Guard::admit_move(const Tree& tree, Names from, const Status& moved, Names to,
                               const std::optional<Standing>& displaced) {
  const Spot new_spot = tree.spot(to);
  if (tree.spot(from).leads_to(Effect::kConceal) || new_spot.leads_to(Effect::kConceal)) {
    return Errno{EBUSY};
  }
  TRY(check_new_name(tree, to, new_spot, moved.type()));
  TRY(admit(standing(tree, from, moved), Operation::kRename));
  Standing arrival{host_path(tree, to), protection_of_new(tree, to, moved.type())};
  if (displaced && displaced->protection) arrival = *displaced;
  TRY(admit(arrival, Operation::kWrite));
  return moved.type() == S_IFDIR ? admit_directory_move(tree, from, to, false) : Result<void>();
}

Result<void> Guard::admit_directory_move(const Tree& tree, Names from, Names to, bool is_private) {
  for (const Names path : {from, to}) {
    if (!tree.description().protects_git || !belongs_to_git(path, head_finder(tree))) continue;
    TRY(admit({host_path(tree, path), Kind::kGitFile}, Operation::kRename));
  }
  const Spot old_spot = tree.spot(from);
  const Spot new_spot = tree.spot(to);
  if (!needs_checking_below(old_spot, new_spot)) return {};
  const Result<HostFile> directory = tree.find(from);
  if (!directory.ok()) return is_private ? Result<void>() : directory.error();
  if (directory->status.type() != S_IFDIR) return {};
  Move move{*this, tree, {from.begin(), from.end()}, {to.begin(), to.end()}, is_private};
  return move.check_directory(directory->fd(), old_spot, new_spot, 0);
}

Result<void> Guard::admit_private(const Tree& tree, const Intent& intent) {
  const auto& [operation, type, path, destination] = intent;
  if (operation > Operation::kAttributes) return Errno{EINVAL};
  TRY(check_names(path));
  TRY(check_names(destination));
  const auto protection_for = operation == Operation::kCreate ? protection_of_new : protection_of;
  TRY(admit({host_path(tree, path), protection_for(tree, path, type)}, operation));
  if (operation != Operation::kRename) return {};
  TRY(admit({host_path(tree, destination), protection_of_new(tree, destination, type)},
            Operation::kWrite));
  return type == S_IFDIR ? admit_directory_move(tree, path, destination, true) : Result<void>();
}

void Guard::note_look_at_hidden(const Tree& tree, Names path) {
  refuse({.kind = Kind::kHidden, .path = host_path(tree, path)});
}

void Guard::note_done(const Tree& tree, Operation operation, const std::string& path,
                      const std::string& destination) {
  if (options_.tells_of_writes && !tree.description().is_private) {
    send({Kind::kDone, operation, path, destination});
  }
}

void Guard::note_done(const Tree& tree, Operation operation, Names path, Names destination) {
  if (!options_.tells_of_writes) return;
  note_done(tree, operation, host_path(tree, path),
            destination.empty() ? "" : host_path(tree, destination));
}

void Guard::refuse(const Notice& notice) {
  if (options_.tells_of_writes ||
      (told_.size() < kMaxTold && told_.insert(wire::encode(notice)).second)) {
    send(notice);
  }
}

void Guard::send(const Notice& notice) const {
  // If the launcher has gone, the sandbox is about to.
  if (options_.launcher) ignore(options_.launcher->send(wire::encode(notice)));
}

}  // namespace cordon::gofer
