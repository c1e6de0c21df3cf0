// A fallen sentry has written a layer, and the user reviews, applies and discards it. The layer's
// trees are hostile. Its manifest is not, but may be damaged. The host's files are in world.cpp.
//
// An input is a script (common/script/script.h), which starts while a sandbox is running. Its lines
// are those of upper.h, and:
//
//   tree N                   the lines of upper.h now write to that tree
//   host PATH MODE TEXT      the host makes a file in the workspace,
//   edit PATH                or writes something new to one,
//   remove PATH              or removes it
//   restless                 the host has changed every file during this run
//   end                      the sandbox ends
//   begin N                  another starts; if N is 1, with a tmpfs in place of the workspace
//   manifest OFFSET BYTES    damages the manifest
//   diff
//   apply FORCE GIT PATH     the numbers stand for --force and --allow-git-files
//   compare TEXT TEXT        makes the hunks between them
//
// After the last line come `diff`, a plain `apply`, and `discard`. Checked:
//   - Nothing outside the workspace and the layer changes.
//   - Apply does just what was listed, and keeps in the layer what it leaves out. It makes no
//   set-id
//     or special file, and touches no hidden file or git object. It needs consent for what is
//     protected, for git's files and for what the host has edited.
//   - Nothing hidden or outside gets into a patch, the workspace or the layer.
//   - A patch turns the old file into the new, and no name can forge a line of it.
//   - Git's index is read as it was written.
//   - Each failure has a message. Discard removes just the layer. No descriptor stays open.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "tools/cordon/layer/runs.h"
#include "tools/fuzz/common/scratch/confinement.h"
#include "tools/fuzz/common/scratch/files.h"
#include "tools/fuzz/targets/layer/application.h"
#include "tools/fuzz/targets/layer/grammar.h"
#include "tools/fuzz/targets/layer/review.h"
#include "tools/fuzz/targets/layer/upper.h"
#include "tools/fuzz/targets/layer/world.h"

namespace cordon::fuzz {
namespace {

using layer::Layer;

constexpr size_t kMaxLines = 32;
constexpr size_t kDeepestOnHost = 8;
// Starts of a run that are before, and after, the ctime of every file.
constexpr gofer::Time kLongAgo{1, 0};
constexpr gofer::Time kFarAhead{INT64_MAX, 0};

template <class T>
void check_message(const Outcome<T>& outcome) {
  CHECK(outcome.ok() || !outcome.error().message.empty());
}

template <class Visit>
void for_each_path(layer::Manifest& manifest, Visit visit) {
  visit(manifest.workspace);
  for (layer::StoredTree& tree : manifest.trees) {
    visit(tree.target);
    visit(tree.source);
  }
}

class Session {
 public:
  explicit Session(const Scratch& scratch)
      : scratch_(scratch), trees_(stored_trees(scratch.path)), path_(scratch.path + "/" + kLayer) {
    plant_host(scratch.directory);
    outside_ = take_snapshot(scratch.directory, kOutside);
    workspace_.reset(openat(scratch.directory, kWorkspace, O_PATH | O_CLOEXEC));
    layer_.emplace(Layer::open_or_create(path_, trees_[0].target).take());
    layer_->manifest().trees = trees_;
    layer_->manifest().running_since = kFarAhead;
    upper_ = layer_->provide_tree(0).take();
  }

  // False if the layer is of no more use.
  bool follow(Line& line) {
    const std::string_view verb = line.verb();
    if (verb == "manifest") return damage_manifest(line);
    if (verb == "tree") {
      upper_ = layer_->provide_tree(line.number() % (trees_.size() + 1)).take();
    } else if (verb == "host" || verb == "edit" || verb == "remove") {
      change_host(line);
    } else if (verb == "restless") {
      if (layer_->manifest().running_since) layer_->manifest().running_since = kLongAgo;
    } else if (verb == "end") {
      check_message(layer::end_run(*layer_));
    } else if (verb == "begin") {
      begin(line.number() == 1);
    } else if (verb == "diff") {
      review(*layer_, is_intact_);
    } else if (verb == "apply") {
      apply(line);
    } else if (verb == "compare") {
      const std::string before = line.text();
      check_hunks(before, line.text());
    } else {
      edits_.clear();
      write_to_upper(upper_.get(), line);
    }
    return true;
  }

  void finish() {
    review(*layer_, is_intact_);
    Line plain("apply");
    apply(plain);
    for (const auto& [path, file] : take_snapshot(scratch_.directory, kLayer)) {
      CHECK(!is_intact_ || !tells_secret(file.text.value_or("")));
    }
    const Snapshot workspace = take_snapshot(scratch_.directory, kWorkspace);
    CHECK(std::move(*layer_).destroy().ok());
    CHECK(take_snapshot(scratch_.directory, kWorkspace) == workspace);
    CHECK(list_directory(scratch_.directory).size() == 2);
  }

  void check_outside() const { CHECK(take_snapshot(scratch_.directory, kOutside) == outside_); }

 private:
  void begin(bool covers_workspace) {
    edits_.clear();
    std::vector<layer::StoredTree> trees = trees_;
    if (covers_workspace) trees[0] = {.target = trees_[0].target};
    check_message(layer::begin_run(*layer_, trees));
  }

  void change_host(Line& line) {
    const Path path = line.names();
    const UniqueFd parent =
        path.size() <= kDeepestOnHost ? provide_parent(workspace_.get(), path) : UniqueFd();
    if (!parent.valid() || faccessat(parent.get(), ".", W_OK | X_OK, AT_EACCESS) != 0) return;
    if (line.verb() == "edit") {
      const bool is_made =
          plant(workspace_.get(), path, S_IFREG | 0644, "\375" + std::to_string(++serial_));
      std::string name;
      for (const std::string& part : path) name = layer::child_path(name, part);
      if (is_made && !layer_->manifest().running_since) edits_.insert(name);
      return;
    }
    edits_.clear();
    if (line.verb() == "remove") return remove_entry(parent.get(), path.back());
    const mode_t mode = line.number();
    plant(workspace_.get(), path, mode, without_secret(line.text()));
  }

  void apply(Line& line) {
    layer::Consent consent{.overwrites_conflicts = line.number() != 0,
                           .allows_git_files = line.number() != 0};
    // The command line gives only plain paths.
    const std::string path = line.text();
    if (!path.empty() && gofer::check_names(layer::names_of(path)).ok()) consent.paths = {path};
    if (is_intact_) {
      apply_and_check(scratch_.directory, *layer_, consent, edits_);
    } else {
      check_message(layer::apply(*layer_, consent));
    }
    if (consent.overwrites_conflicts) edits_.clear();
  }

  bool damage_manifest(Line& line) {
    // An offset must mean the same wherever the scratch directory is.
    for_each_path(layer_->manifest(),
                  [&](std::string& path) { path.erase(0, scratch_.path.size()); });
    CHECK(layer_->save().ok());
    layer_.reset();
    const UniqueFd directory(openat(scratch_.directory, kLayer, O_PATH | O_CLOEXEC));
    const UniqueFd file(openat(directory.get(), layer::kManifestName, O_WRONLY | O_CLOEXEC));
    const auto offset = line.number<uint16_t>();
    const std::string bytes = line.text();
    CHECK(pwrite(file.get(), bytes.data(), bytes.size(), offset) >= 0);

    Outcome<Layer> opened = Layer::open(path_, Layer::Access::kWrite);
    check_message(opened);
    if (!opened.ok()) return false;
    layer_.emplace(opened.take());
    is_intact_ = false;
    layer::Manifest& manifest = layer_->manifest();
    for_each_path(manifest,
                  [&](std::string& path) { path.insert(0, path.empty() ? "" : scratch_.path); });
    // A manifest is trusted to say which trees are meant.
    const auto is_ours = [&](const layer::StoredTree& tree) {
      return std::ranges::count(trees_, tree.source, &layer::StoredTree::source) != 0;
    };
    return manifest.workspace == trees_[0].target && std::ranges::all_of(manifest.trees, is_ours);
  }

  const Scratch& scratch_;
  const std::vector<layer::StoredTree> trees_;
  const std::string path_;
  Snapshot outside_;
  UniqueFd workspace_;
  std::optional<Layer> layer_;
  UniqueFd upper_;
  bool is_intact_ = true;  // The manifest is.
  std::set<std::string> edits_;
  size_t serial_ = 0;
};

void play(const Scratch& scratch, std::vector<Line> script) {
  Session session(scratch);
  if (std::ranges::all_of(script, [&](Line& line) { return session.follow(line); }))
    session.finish();
  session.check_outside();
}

}  // namespace

// With no capabilities, root too meets files that it may not read.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run_confined(0, [&](const Scratch& scratch) {
    play(scratch, read_script({data, size}, kMaxLines));
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return mutate_script(kLayerGrammar, data, size, room, seed);
}

}  // namespace cordon::fuzz
