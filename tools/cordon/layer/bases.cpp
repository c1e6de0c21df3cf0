#include "tools/cordon/layer/bases.h"

#include "tools/cordon/layer/repository.h"

namespace cordon::layer {
namespace {

using Kind = Base::Kind;

bool is_before(gofer::Time one, gofer::Time other) {
  return std::tie(one.seconds, one.nanoseconds) < std::tie(other.seconds, other.nanoseconds);
}

bool differ_in_access(uint32_t one, uint32_t other) { return ((one ^ other) & ACCESSPERMS) != 0; }

bool is_directory(const Base& base) { return base.kind == Kind::kSeen && S_ISDIR(base.mode); }

}  // namespace

Base base_for(const std::string& path, const Status& file) {
  return {Kind::kSeen,          path,      file.mode,     file.links,
          file.identity.number, file.size, file.modified, file.changed};
}

// A file's ctime also moves when it loses another of its names.
bool is_still(const Base& base, const Status& file) {
  return base.mode == file.mode && base.number == file.identity.number && base.size == file.size &&
         base.modified == file.modified && (base.changed == file.changed || base.links > 1);
}

Bases::Bases(const Manifest& manifest, const View& view)
    : view_(view), running_since_(manifest.running_since) {
  for (const Base& base : manifest.bases) bases_.emplace(base.path, base);
}

const Base* Bases::recorded(const std::string& path) const {
  const auto found = bases_.find(path);
  return found == bases_.end() ? nullptr : &found->second;
}

// The host has not changed a file by writing the same again, as a checkout or an editor may.
Base Bases::past_touches(const Base& base, const Pair& pair) const {
  if (base.digest == 0 || !pair.before || pair.before->mode != base.mode ||
      is_still(base, *pair.before) ||
      digest_of(view_, pair.path, view_.open_on_host(pair.path)) != base.digest) {
    return base;
  }
  Base fresh = base_for(pair.path, *pair.before);
  fresh.digest = base.digest;
  return fresh;
}

// A rename leaves no mark on what is below a directory. It moves its own ctime, but not its mtime.
bool Bases::has_been_moved(const std::string& directory) const {
  for (std::string above = directory; !above.empty(); above = directory_of(above)) {
    const std::optional<Status> status = view_.on_host(above).value_or({}).status;
    if (status && !is_before(status->changed, *running_since_) &&
        is_before(status->modified, *running_since_)) {
      return true;
    }
  }
  return false;
}

Base Bases::of(const Pair& pair) const {
  if (const Base* own = recorded(pair.path)) return past_touches(*own, pair);
  if (pair.is_hidden) return {Kind::kUnseen, pair.path};
  if (!pair.before) return {Kind::kAbsent, pair.path};
  for (std::string above = directory_of(pair.path); !above.empty(); above = directory_of(above)) {
    const Base* outer = recorded(above);
    if (outer != nullptr && outer->kind == Kind::kAbsent) return {Kind::kAbsent, pair.path};
  }
  // It has appeared between two runs, in a directory that the sandbox had removed or replaced.
  if (!running_since_) return {Kind::kUnseen, pair.path};
  // A directory's ctime follows its entries, which answer for themselves.
  if (pair.was_directory() || (is_before(pair.before->changed, *running_since_) &&
                               !has_been_moved(directory_of(pair.path)))) {
    return base_for(pair.path, *pair.before);
  }
  return {Kind::kChanged, pair.path};
}

Result<std::vector<Base>> Bases::renewed() const {
  std::vector<Base> renewed;
  TRY(walk_pairs(view_, [&](const Pair& pair) {
    if (!renewed.empty() && renewed.back().path == pair.path) return Next::kPassOver;
    Base base = of(pair);
    if (pair.stays_directory()) {
      if (!is_directory(base) && !has_new_mode(base, pair)) {
        base = base_for(pair.path, *pair.before);
        base.mode = pair.after->mode;
      }
    } else if (pair.before && is_conflict(base, pair) && !differs(view_, pair).value_or(true)) {
      base = base_for(pair.path, *pair.before);
    }
    if (base.digest == 0 && pair.after && pair.before && S_ISREG(base.mode) &&
        is_still(base, *pair.before)) {
      base.digest = digest_of(view_, pair.path, view_.open_on_host(pair.path));
    }
    renewed.push_back(std::move(base));
    const auto below = bases_.lower_bound(pair.path + "/");
    const bool has_bases_below = below != bases_.end() && is_at_or_below(below->first, pair.path);
    return renewed.back().kind != Kind::kAbsent || pair.before || has_bases_below ? Next::kEnter
                                                                                  : Next::kPassOver;
  }));
  return renewed;
}

bool is_conflict(const Base& base, const Pair& pair) {
  if (pair.stays_directory())
    return is_directory(base) && differ_in_access(base.mode, pair.before->mode);
  if (!pair.before) {
    // An interrupted apply may have removed a directory, and not yet put the file in its place.
    const bool had_file =
        base.kind == Kind::kChanged || (base.kind == Kind::kSeen && !S_ISDIR(base.mode));
    return had_file && !pair.is_directory();
  }
  if (base.kind != Kind::kSeen) return true;
  return pair.was_directory() ? !S_ISDIR(base.mode) : !is_still(base, *pair.before);
}

bool has_new_mode(const Base& base, const Pair& pair) {
  if (!differ_in_access(pair.before->mode, pair.after->mode)) return false;
  if (is_directory(base)) return differ_in_access(base.mode, pair.after->mode);
  // That is how an interrupted apply leaves a directory that its owner may not write in.
  return !differ_in_access(pair.before->mode, pair.after->mode | S_IRWXU);
}

bool is_unseen(const Base& base, const Pair& pair) {
  return pair.is_hidden || base.kind == Kind::kUnseen || base.kind == Kind::kAbsent;
}

}  // namespace cordon::layer
