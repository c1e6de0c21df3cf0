#include "tools/cordon/cli/layer_choice.h"

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/cli/catalog.h"
#include "tools/cordon/layer/changes.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

// Links are not followed, since it is the layer's idea of the path that counts.
Outcome<std::string> path_in(const std::string& workspace, const std::string& operand,
                             const Caller& caller) {
  if (workspace.empty())
    return Failure{"the layer has no workspace, so there are no paths to name"};
  const std::string& start = is_within(caller.directory, workspace) ? caller.directory : workspace;
  const std::string path = normal_path(join_path(start, operand));
  if (!operand.empty() && is_within(path, workspace)) return relative_path(path, workspace);
  return Failure{fmt::format("'{}' is not in the workspace {}", operand, workspace)};
}

}  // namespace

Outcome<std::optional<LayerChoice>> choose_layer(std::span<const std::string> operands,
                                                 layer::Layer::Access access,
                                                 const HostView& host) {
  const layer::Shelf shelf(host.resolve(shelf_directory(host)).value_or({}).path);
  std::vector<std::string> layers;
  if (!operands.empty() && !operands[0].empty() && layer::Layer::exists(operands[0])) {
    layers = {TRY(host.resolve(operands[0]).context(operands[0])).path};
    operands = operands.subspan(1);
  } else {
    layers = shelf.layers_for(host.caller().directory);
  }
  if (layers.empty()) {
    if (!operands.empty())
      return Failure{fmt::format(
          "'{}' is not a layer, and no changes to this directory are set aside", operands[0])};
    log_line("no changes to this directory are set aside; name a layer if you mean one");
    return std::nullopt;
  }

  Outcome<layer::Layer> opened = layer::Layer::open(layers[0], access);
  if (!opened.ok() && layers.size() > 1) {
    return Failure{opened.error().message + ", or name an earlier one: " + shell_quoted(layers[1])};
  }
  LayerChoice choice{TRY(opened)};
  choice.is_on_shelf = shelf.holds(choice.layer);
  choice.older.assign(layers.begin() + 1, layers.end());
  for (const std::string& operand : operands) {
    choice.paths.push_back(TRY(path_in(choice.layer.manifest().workspace, operand, host.caller())));
  }
  return choice;
}

Outcome<bool> tell_of_commits(const layer::Layer& layer) {
  if (TRY(layer::count_changes(layer, layer.git_tree(), 1)) == 0) return false;
  log_line(fmt::format(
      "git's own changes are outside this work tree, so apply leaves them in the layer; to get the "
      "commits: cordon do --layer {} git bundle create - --all >FILE",
      shell_quoted(layer.path())));
  return true;
}

}  // namespace cordon::cli
