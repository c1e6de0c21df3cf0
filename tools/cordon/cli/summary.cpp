#include "tools/cordon/cli/summary.h"

#include <fmt/core.h>

#include "tools/cordon/cli/file_rules.h"
#include "tools/cordon/cli/network_advice.h"
#include "tools/cordon/cli/quantities.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using FileKind = gofer::Notice::Kind;

// Of each kind.
constexpr size_t kMaxTold = 4;
constexpr size_t kMaxNetworkOptions = 8;

// The guest picks these names, so quotes keep one from passing for more of the line.
std::string shown(const std::string& path, const Caller& caller) {
  const bool is_near =
      !caller.directory.empty() && path != caller.directory && is_within(path, caller.directory);
  return shell_quoted(is_near ? relative_path(path, caller.directory) : path);
}

}  // namespace

std::string describe_attempt(const gofer::Notice& notice, const Caller& caller) {
  const auto verbs =
      split("writing to,making,removing,renaming,a link to,a new mode or time for", ',');
  return fmt::format(
      "{} {}", verbs.at(static_cast<size_t>(notice.operation.value_or(gofer::Operation::kWrite))),
      shown(notice.path, caller));
}

void Summary::note(const control::Notice& notice) {
  if (notice.kind < control::Notice::Kind::kKilledForMemory) return;
  limits_hit_.insert(notice.kind);
  if (notice.kind == control::Notice::Kind::kKilledForMemory && victims_++ == 0)
    first_victim_ = notice.program;
}

void Summary::note(const gofer::Notice& notice) {
  if (notice.kind == FileKind::kDone) return;
  std::set<std::string>& paths = paths_[notice.kind];
  if (paths.size() <= kMaxTold) paths.insert(notice.path);
}

void Summary::note(const gateway::Refusal& refusal) {
  const std::string option = harmless_option_for(refusal);
  if (!option.empty() && network_options_.size() < kMaxNetworkOptions)
    network_options_.insert(option);
}

std::string Summary::explain(FileKind kind, const std::string& path) const {
  const std::string name = shown(path, caller_);
  if (kind == FileKind::kHidden)
    return fmt::format("hid {}; to show it, add --show {}", name, glob_for(path, caller_));
  if (kind == FileKind::kGitFile) {
    return fmt::format("refused to change {}, which git obeys; to allow it, add --allow-git-files",
                       name);
  }
  return fmt::format("refused to change {}; to allow it, drop its --protect, or say so to --ask",
                     name);
}

std::vector<std::string> Summary::refusals() const {
  std::vector<std::string> lines;
  for (const auto& [kind, paths] : paths_) {
    size_t told = 0;
    for (const std::string& path : paths) {
      lines.push_back(told++ < kMaxTold ? explain(kind, path)
                                        : "and more of that kind; --audit FILE lists them");
    }
  }
  if (network_options_.empty()) return lines;
  lines.emplace_back("to allow the connections that were refused, add");
  for (const std::string& option : network_options_) lines.back() += " " + option;
  return lines;
}

std::vector<std::string> Summary::limits_hit() const {
  using enum control::Notice::Kind;
  std::vector<std::string> lines;
  const auto add = [&](control::Notice::Kind kind, const std::string& what, const char* option) {
    if (limits_hit_.contains(kind))
      lines.push_back(fmt::format("{}; to allow more, raise {}", what, option));
  };
  add(kKilledForMemory,
      fmt::format("killed {}{} at the limit of {} of memory", shell_quoted(first_victim_),
                  victims_ > 1 ? fmt::format(" and {} more", victims_ - 1) : "",
                  spell_size(configuration_.memory_size)),
      "--memory");
  add(kOutOfTasks,
      fmt::format("reached the limit of {} processes and threads", configuration_.task_limit),
      "--pids-limit");
  add(kOutOfDisk,
      fmt::format("reached the limit of {} of disk", spell_size(configuration_.disk_limit)),
      "--disk");
  add(kOutOfFiles, "ran out of descriptors for the sandbox's private files",
      "ulimit -Hn, or use --layer");
  const std::string heap =
      fmt::format("reached the limit of {} for pipes, sockets and other kernel objects",
                  spell_size(configuration_.heap_limit));
  if (limits_.memory && configuration_.heap_limit == *limits_.memory / 2) {
    add(kOutOfHeap, heap, "--memory");
  } else if (limits_hit_.contains(kOutOfHeap)) {
    lines.push_back(heap);
  }
  return lines;
}

std::string Summary::explain(sandbox::Overrun overrun) const {
  if (overrun == sandbox::Overrun::kTime) {
    return fmt::format("timed out after {}; to allow more, raise --timeout",
                       spell_duration(limits_.time.value_or(Duration())));
  }
  return fmt::format(
      "killed the sandbox, which stayed over the limit of {} of memory; to allow more, raise "
      "--memory",
      spell_size(configuration_.memory_size));
}

}  // namespace cordon::cli
