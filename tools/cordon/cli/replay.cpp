// cordon replay: a program of the syscall fuzzer's, in a real sandbox.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "platform/jail/probe.h"
#include "platform/jail/user_namespace.h"
#include "tools/cordon/cli/advice.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/relay/streams.h"
#include "tools/cordon/replay/compare.h"
#include "tools/cordon/replay/on_cordon.h"
#include "tools/cordon/replay/on_linux.h"
#include "tools/cordon/replay/subset.h"
#include "tools/cordon/replay/words.h"
#include "tools/fuzz/program/survey.h"
#include "tools/fuzz/program/to_c.h"

namespace cordon::cli {
namespace {

using replay::Difference;
using replay::Script;
using replay::Trace;

constexpr int kDiffers = 1;
constexpr int kSentryDied = 2;
constexpr size_t kMaxProgramSize = 16 * kMiB;

Outcome<Script> load(const ReplayCommand& command) {
  const std::string text =
      TRY(RealHost().read(command.path, kMaxProgramSize + 1).context("cannot read it"));
  if (text.size() > kMaxProgramSize) return Failure{"it is over 16 MiB"};
  return replay::prepare(TRY(program::parse(text)), command.compares);
}

// It is a program again.
std::string listing(const Script& script, const Trace& trace,
                    const std::vector<Difference>& differences = {}) {
  std::string text;
  for (size_t index = 0; index < script.steps.size(); ++index) {
    text += fmt::format("{}  # {}\n", program::print(script.program, script.program.calls[index]),
                        replay::story_of(script, index, trace.fates[index]));
    const auto found = std::ranges::find(differences, index, &Difference::index);
    if (found == differences.end()) continue;
    text +=
        fmt::format("#   ^ {}: on Linux {}\n",
                    found == differences.begin() ? "FIRST DIFFERENCE" : "differs", found->on_linux);
  }
  return text;
}

std::string verdict(const Script& script, const std::vector<Difference>& differences) {
  const auto made = static_cast<size_t>(std::ranges::count(script.omissions, std::string_view()));
  std::string counts = fmt::format("\n# Calls compared: {}. Left out: {}. Different: {}.\n", made,
                                   script.steps.size() - made, differences.size());
  if (differences.empty()) return counts;
  const Difference& first = differences[0];
  const program::Call& call = script.program.calls[first.index];
  return counts +
         fmt::format("# The first difference is at line {}: {}\n#   Cordon: {}\n#   Linux:  {}\n",
                     call.line, replay::title_of(call), first.on_cordon, first.on_linux);
}

// The last call to have been started.
std::string place_reached(const Script& script, const Trace& trace) {
  for (size_t index = trace.fates.size(); index-- > 0;) {
    if (trace.fates[index].kind == replay::Fate::Kind::kNotReached) continue;
    return fmt::format("at line {}", script.program.calls[index].line);
  }
  return "before the first call";
}

Outcome<int> show(const Script& script, const Trace& trace, std::string_view side = "") {
  TRY(run(PrintCommand{listing(script, trace)}));
  if (trace.end == Trace::End::kFinished) return 0;
  const bool has_died = trace.end == Trace::End::kSentryDied;
  log_line(fmt::format("{}{} {}: {}", side,
                       has_died ? "the sentry died" : "the replay was cut short",
                       place_reached(script, trace), trace.reason));
  return has_died ? kSentryDied : kTimedOut;
}

// Gives whether there were any. The calls after such a one would differ because of it.
bool leave_out_distorted(Script& script, const std::vector<Difference>& differences) {
  bool is_found = false;
  for (const Difference& difference : differences) {
    if (!difference.is_the_jails) continue;
    script.omissions[difference.index] = "the jail may not do that to a file of the host's";
    is_found = true;
  }
  return is_found;
}

// Tasks race with timers, so a difference counts only if a second run has it too.
Outcome<int> compare(Script script, sandbox::Isolation isolation, const std::string& scratch,
                     bool is_root) {
  constexpr int kMaxFreshStarts = 3;
  std::optional<std::vector<Difference>> earlier;
  for (int fresh_starts = 0;;) {
    const Trace on_linux = TRY(replay::run_on_linux(script, is_root));
    const Trace on_cordon = TRY(replay::run_on_cordon(script, isolation, scratch));
    if (on_cordon.end != Trace::End::kFinished) return show(script, on_cordon);
    if (on_linux.end != Trace::End::kFinished) return show(script, on_linux, "on Linux, ");
    std::vector<Difference> differences = replay::compare(script, on_cordon, on_linux);
    if (!earlier && fresh_starts++ < kMaxFreshStarts && leave_out_distorted(script, differences))
      continue;
    if (!earlier && !differences.empty()) {
      earlier = differences;
      continue;
    }
    std::erase_if(differences, [&](const Difference& difference) {
      return !earlier || std::ranges::find(*earlier, difference) == earlier->end();
    });
    TRY(run(PrintCommand{listing(script, on_cordon, differences) + verdict(script, differences)}));
    return differences.empty() ? 0 : kDiffers;
  }
}

}  // namespace

Outcome<int> run(const ReplayCommand& command) {
  relay::plug_closed_streams();
  const Outcome<Script> script = load(command);
  if (!script.ok()) return Failure{command.path + ": " + script.error().message};
  if (command.prints_c) return run(PrintCommand{TRY(program::to_c(script->program))});
  if (std::ranges::any_of(script->program.calls, program::needs_fuzzer)) {
    log_line("only the fuzzer can do pause, fail and outside(), so this replay goes without them");
  }
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the roles could not be waited for.
  std::string scratch = scratch_directory();
  if (scratch.empty()) scratch = "/tmp";
  // So the files that it makes are root's. Where the host denies it, they stay the caller's.
  const bool is_root = geteuid() == 0;
  if (!is_root && jail::probe_namespaces().ok()) TRY(jail::enter_own_user_namespace());
  if (command.compares) return compare(*script, command.isolation, scratch, is_root);
  return show(*script, TRY(replay::run_on_cordon(*script, command.isolation, scratch)));
}

}  // namespace cordon::cli
