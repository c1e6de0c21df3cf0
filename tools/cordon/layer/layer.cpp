#include "tools/cordon/layer/layer.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>

#include <fmt/core.h>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"
#include "tools/cordon/layer/files.h"

namespace cordon::layer {
namespace {

constexpr std::string_view kSignature = "cordon layer ";
constexpr std::string_view kHeading = "cordon layer 1\n";
constexpr const char* kIgnoreFile = ".gitignore";
constexpr const char* kDraft = ".cordon-draft";
constexpr const char* kRubble = ".cordon-discarded";
constexpr uint64_t kMaxManifestSize = kGiB;

bool is_sound(const gofer::Rule& rule) {
  return rule.effect <= gofer::Rule::Effect::kConceal &&
         rule.scope <= gofer::Rule::Scope::kSymlinks;
}

bool is_sound(const Manifest& manifest) {
  const auto is_absolute = [](const std::string& path) { return path.empty() || path[0] == '/'; };
  return is_absolute(manifest.workspace) &&
         std::ranges::all_of(manifest.bases,
                             [](const Base& base) { return base.kind <= Base::Kind::kUnseen; }) &&
         std::ranges::all_of(manifest.trees, [&](const StoredTree& tree) {
           return is_absolute(tree.source) &&
                  std::ranges::all_of(tree.rules, [](const auto& rule) { return is_sound(rule); });
         });
}

std::string describe_workspace(const std::string& path) {
  return path.empty() ? "no workspace" : "the workspace " + path;
}

Result<void> make_directories(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return {};
  if (errno != ENOENT || directory_of(path).empty()) return Errno::last();
  TRY(make_directories(directory_of(path)));
  return checked(mkdir(path.c_str(), S_IRWXU));
}

}  // namespace

bool Layer::exists(const std::string& path) {
  return status_at(AT_FDCWD, child_path(path, kManifestName)).ok();
}

Outcome<Layer> Layer::lock(const std::string& path, Access access) {
  UniqueFd directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return failure("cannot open the layer " + path, Errno::last());
  if (access != Access::kPeek &&
      flock(directory.get(), (access == Access::kRead ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return failure("cannot lock the layer " + path, Errno::last());
    return Failure{
        fmt::format("the layer {} is in use by another cordon; wait for that to end", path)};
  }
  return Layer(path, std::move(directory));
}

Outcome<Layer> Layer::open(const std::string& path, Access access) {
  Layer layer = TRY(lock(path, access));
  TRY(layer.load());
  return layer;
}

Outcome<Layer> Layer::open_or_create(const std::string& path, const std::string& workspace) {
  TRY(make_directories(path).context("cannot make the layer " + path));
  Layer layer = TRY(lock(path, Access::kWrite));
  TRY(exists(path) ? layer.load() : layer.initialize(workspace));
  if (layer.manifest_.workspace != workspace) {
    return Failure{
        fmt::format("the layer {} was made for {}, and this sandbox has {}; name another", path,
                    describe_workspace(layer.manifest_.workspace), describe_workspace(workspace))};
  }
  const std::string what = "cannot write to the layer " + path;
  TRY(provide_directory(layer.directory_.get(), kTreesName).context(what));
  if (!status_at(layer.directory_.get(), kIgnoreFile).ok()) {
    const UniqueFd file = TRY(create_file(layer.directory_.get(), kIgnoreFile).context(what));
    TRY(write_all(file.get(), text_bytes("*\n")).context(what));
  }
  return layer;
}

Outcome<void> Layer::initialize(const std::string& workspace) {
  auto names = TRY(names_in(directory_.get()).context("cannot read " + path_));
  std::erase(names, kDraft);
  if (!names.empty()) {
    return Failure{fmt::format("{} is neither a layer nor empty; name a new directory", path_)};
  }
  manifest_.workspace = workspace;
  return save();
}

Outcome<void> Layer::load() {
  const std::string what = "cannot read the layer " + path_;
  auto opened = open_regular(directory_.get(), kManifestName);
  if (opened.failed_with(ENOENT)) return Failure{path_ + " is not a layer"};
  const UniqueFd file = TRY(std::move(opened).context(what));
  // It says where apply writes, so one that came with a download or from another user is no good.
  const Status status = TRY(status_at(file.get()).context(what));
  if (status.uid != geteuid() || (status.mode & (S_IRWXG | S_IRWXO)) != 0) {
    return Failure{
        fmt::format("{}: its {} must be yours alone, with mode 600", what, kManifestName)};
  }
  const std::string text = TRY(read_all(file.get(), kMaxManifestSize).context(what));
  if (text.starts_with(kSignature) && !text.starts_with(kHeading)) {
    return Failure{what + ": a later version of Cordon made it; upgrade"};
  }
  auto manifest = text.starts_with(kHeading)
                      ? wire::decode<Manifest>(text_bytes(text).subspan(kHeading.size()))
                      : Errno{EBADMSG};
  if (!manifest.ok() || !is_sound(*manifest)) {
    return Failure{fmt::format("{}: its {} is damaged; the files are still in {}", what,
                               kManifestName, trees_path())};
  }
  manifest_ = manifest.take();
  return {};
}

std::string Layer::trees_path() const { return child_path(path_, kTreesName); }

bool Layer::is_workspace(const StoredTree& tree) const {
  return !tree.source.empty() && tree.source == manifest_.workspace && tree.target == tree.source;
}

std::optional<size_t> Layer::workspace_tree() const {
  for (size_t index = 0; index < manifest_.trees.size(); ++index) {
    if (is_workspace(manifest_.trees[index])) return index;
  }
  return std::nullopt;
}

std::optional<size_t> Layer::git_tree() const {
  const auto tree = std::ranges::find_if(manifest_.trees, &StoredTree::is_git_directory);
  if (tree == manifest_.trees.end()) return std::nullopt;
  return static_cast<size_t>(tree - manifest_.trees.begin());
}

Result<UniqueFd> Layer::provide_tree(size_t index) const {
  const UniqueFd trees = TRY(open_directory(directory_.get(), kTreesName));
  return provide_directory(trees.get(), std::to_string(index));
}

Result<UniqueFd> Layer::open_tree(size_t index) const {
  return open_directory(directory_.get(), child_path(kTreesName, std::to_string(index)));
}

Result<void> Layer::replace_file(const std::string& name, std::string_view text) const {
  const UniqueFd draft = TRY(create_file(directory_.get(), kDraft));
  TRY(write_all(draft.get(), text_bytes(text)));
  TRY(host::sync(draft.get()));
  return checked(renameat(directory_.get(), kDraft, directory_.get(), name.c_str()));
}

Outcome<void> Layer::save() const {
  const std::string text = std::string(kHeading).append(as_text(wire::encode(manifest_)));
  return replace_file(kManifestName, text).context("cannot write to the layer " + path_);
}

Outcome<void> Layer::destroy() && {
  const std::string what = "cannot remove the layer " + path_;
  const int directory = directory_.get();
  TRY(remove_tree(directory, kRubble).context(what));
  if (renameat(directory, kTreesName, directory, kRubble) != 0 && errno != ENOENT) {
    return failure(what, Errno::last());
  }
  for (const char* name : {kRubble, kDraft, kIgnoreFile, kManifestName}) {
    TRY(remove_tree(directory, name).context(what));
  }
  rmdir(path_.c_str());  // It stays if the user keeps something else in it.
  return {};
}

}  // namespace cordon::layer
