#include "platform/base/log.h"
#include "tools/cordon/cli/advice.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {
namespace {

Outcome<int> run_command_line(std::span<char*> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  const Command command = TRY(parse_command_line(words, RealHost()));
  return std::visit([](const auto& chosen) -> Outcome<int> { return run(chosen); }, command);
}

}  // namespace
}  // namespace cordon::cli

int main(int argc, char** argv) try {
  cordon::sandbox::run_role_if_asked(argc, argv);
  const std::span arguments(argv, static_cast<size_t>(argc));
  const auto status = cordon::cli::run_command_line(arguments.subspan(argc > 0 ? 1 : 0));
  if (status.ok()) return *status;
  cordon::log_line(status.error().message);
  return cordon::cli::kOwnFailure;
} catch (const std::exception& error) {
  cordon::log_line(error.what());
  return cordon::cli::kOwnFailure;
}
