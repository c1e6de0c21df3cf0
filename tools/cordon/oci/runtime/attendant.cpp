#include "tools/cordon/oci/runtime/attendant.h"

#include <poll.h>
#include <signal.h>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/processes.h"
#include "tools/cordon/relay/job.h"

namespace cordon::oci {
namespace {

// As in shells.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

}  // namespace

Outcome<sandbox::Event> Attendant::next() {
  for (;;) {
    if (std::optional<sandbox::Event> event = TRY(line_.next_event())) {
      note(*event);
      return std::move(*event);
    }
    pollfd request{.fd = line_.fd(), .events = POLLIN};
    poll(&request, 1, -1);
  }
}

Outcome<void> Attendant::await_ready() {
  for (;;) {
    const sandbox::Event event = TRY(next());
    if (std::holds_alternative<control::Ready>(event)) return {};
    if (const auto* refusal = std::get_if<control::Refused>(&event)) return explain(*refusal);
    if (std::holds_alternative<control::Exited>(event))
      return Failure{"the process was killed as it started"};
  }
}

Outcome<int> Attendant::attend(relay::Streams& streams, int signals) {
  const auto observer = [this](const sandbox::Event& event) { note(event); };
  const Outcome<relay::Job::End> end =
      relay::Job(line_, id_, streams, observer, signals, relay::Job::OnStop::kGoOn).run();
  streams.close_input();
  if (!end.ok()) {
    // Whatever has ended the sandbox, and that is mostly a lack of memory, has killed the command.
    context_.failure_status = kKilledBySignal + SIGKILL;
    return end.error();
  }
  if (const auto* refusal = std::get_if<control::Refused>(&*end)) return explain(*refusal);
  const auto& exited = std::get<control::Exited>(*end);
  return exited.signal != 0 ? kKilledBySignal + exited.signal : exited.code;
}

void Attendant::note(const sandbox::Event& event) const {
  using Kind = control::Notice::Kind;
  Journal& journal = context_.journal;
  if (const auto* line = std::get_if<control::LogLine>(&event)) journal.warning(line->text);
  if (const auto* report = std::get_if<gateway::Report>(&event)) {
    if (const auto* trouble = std::get_if<gateway::Trouble>(report)) journal.warning(trouble->text);
  }
  if (const auto* notice = std::get_if<control::Notice>(&event)) {
    if (notice->kind == Kind::kOutOfTasks)
      journal.warning("the sandbox has as many processes and threads as it may");
    if (notice->kind == Kind::kOutOfHeap)
      journal.warning("the sandbox's kernel has used all the memory that it may");
    if (notice->kind == Kind::kOutOfFiles)
      journal.warning("the sandbox's kernel has as many open files as it may");
  }
}

// Engines match errors as Go spells them.
Failure Attendant::explain(const control::Refused& refusal) const {
  if (!refusal.preparation.empty()) return {refusal.preparation};
  const bool is_missing = refusal.error == ENOENT || refusal.error == ENOTDIR;
  context_.failure_status = is_missing ? kNotFound : kNotExecutable;
  std::string reason = lower_case(Errno{refusal.error}.text());
  if (refusal.is_interpreter) {
    reason = fmt::format("its interpreter {}: {}", refusal.path, reason);
  } else if (is_missing && program_.find('/') == std::string::npos) {
    reason = "executable file not found in $PATH";
  }
  return {fmt::format("exec: \"{}\": {}", program_, reason)};
}

}  // namespace cordon::oci
