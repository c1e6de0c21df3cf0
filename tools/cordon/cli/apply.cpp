// cordon apply and cordon discard.
#include "tools/cordon/layer/apply.h"

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/layer_choice.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using Access = layer::Layer::Access;

std::string explain(const layer::Applied::Refused& refused) {
  using enum layer::Objection;
  switch (refused.objection) {
    case kFailed: return refused.change.error.text();
    case kReserved: return "that name is for Cordon's own use";
    case kHidden: return "the host's file of that name was hidden from the sandbox";
    case kNeedsName:
      return fmt::format("it is {}; to apply it, name it",
                         refused.change.is_protected ? "protected" : "a name for secrets");
    case kGitFile: return "git obeys it; to apply it, add --allow-git-files";
    case kConflict: return "the host's has changed meanwhile; to overwrite that, add --force";
    case kUntracksHidden: return "it records a hidden file as deleted; to take that, add --force";
  }
  return "";
}

}  // namespace

Outcome<int> run(const ApplyCommand& command) {
  std::optional<LayerChoice> choice =
      TRY(choose_layer(command.operands, Access::kWrite, RealHost()));
  if (!choice) return 0;
  const std::string workspace = choice->layer.manifest().workspace;
  if (workspace.empty())
    return Failure{fmt::format("the layer {} has no workspace to apply to", choice->layer.path())};
  const layer::Applied applied =
      TRY(layer::apply(choice->layer, {choice->paths, command.force, command.allows_git_files}));
  for (const auto& refused : applied.refused) {
    log_line(fmt::format("left out {}{}: {}", shell_quoted(refused.change.path),
                         refused.holds_back_git ? " and the rest of its git directory" : "",
                         explain(refused)));
  }
  const bool holds_commits = choice->paths.empty() && TRY(tell_of_commits(choice->layer));
  if (choice->is_on_shelf && TRY(layer::count_changes(choice->layer)) == 0)
    TRY(std::move(choice->layer).destroy());
  TRY(run(PrintCommand{fmt::format("applied {} change{} to {}\n", applied.count,
                                   applied.count == 1 ? "" : "s", printable(workspace))}));
  return applied.refused.empty() && !holds_commits ? 0 : 1;
}

Outcome<int> run(const DiscardCommand& command) {
  // A slip in the name must not cost some other layer.
  if (!command.operands.empty() && !layer::Layer::exists(command.operands[0])) {
    return Failure{fmt::format("'{}' is not a layer", command.operands[0])};
  }
  std::optional<LayerChoice> choice =
      TRY(choose_layer(command.operands, Access::kWrite, RealHost()));
  if (!choice) return 0;
  const std::string path = choice->layer.path();
  TRY(std::move(choice->layer).destroy());
  return run(PrintCommand{fmt::format("discarded {}\n", printable(path))});
}

}  // namespace cordon::cli
