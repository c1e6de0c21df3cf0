// cordon do: one command in a sandbox of its own.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "platform/base/processes.h"
#include "tools/cordon/cli/advice.h"
#include "tools/cordon/cli/attendant.h"
#include "tools/cordon/cli/capture.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/heritage.h"
#include "tools/cordon/cli/image_cache.h"
#include "tools/cordon/cli/keeper.h"
#include "tools/cordon/cli/trace_output.h"
#include "tools/cordon/cli/witness.h"
#include "tools/cordon/oci/registry/listing.h"
#include "tools/cordon/relay/job.h"

namespace cordon::cli {
namespace {

using relay::Job;
using relay::Streams;
using sandbox::Overrun;
using sandbox::Sandbox;

constexpr uint32_t kChangesCounted = layer::Shelf::kChangesCounted;

void log_lines(const std::vector<std::string>& lines) { std::ranges::for_each(lines, log_line); }

// A shell gives up a loop or a script after Ctrl-C only if its child died of the signal, and shows
// the same status either way. A session's leader has no such shell above it.
void share_interrupt(Job::Interrupt interrupt) {
  if (interrupt == Job::Interrupt::kNone || getsid(0) == getpid()) return;
  relay::suffer(SIGINT, interrupt == Job::Interrupt::kSwallowed);
}

// Either may be null.
struct Outputs {
  std::unique_ptr<OutputFile> pcap;
  std::unique_ptr<OutputFile> trace;

  void begin() const {
    if (pcap) pcap->begin();
    if (trace) trace->begin();
  }
};

Outcome<Outputs> open_outputs(const SandboxOptions& options, const OwnFiles& own) {
  Outputs outputs;
  auto& [pcap, trace] = outputs;
  const uint64_t limit = options.record_limit;
  if (!own.pcap.empty()) pcap = TRY(OutputFile::open({"--pcap", "the capture", own.pcap, limit}));
  if (!own.trace.empty()) {
    trace = TRY(OutputFile::open({"--strace-file", "the trace", own.trace, limit}));
  }

  const auto keep_apart = [](const OutputFile& file, std::string_view option,
                             const std::string& path) -> Outcome<void> {
    if (!file.is_at(path)) return {};
    return Failure{
        fmt::format("{}: {} names the same file; give each its own", file.name(), option)};
  };
  // Lines can share a pipe or a terminal with each other, but not with packets.
  if (pcap) TRY(keep_apart(*pcap, "--audit", own.audit));
  if (pcap) TRY(keep_apart(*pcap, "--strace-file", own.trace));
  if (trace && trace->is_regular()) TRY(keep_apart(*trace, "--audit", own.audit));

  const auto tracing = options.strace.tracing();
  if (!trace && tracing && tracing->is_json) trace = TRY(OutputFile::on_stderr("the trace"));
  return outputs;
}

// One sandbox, from when it has been planned until the user has heard what became of it.
class Run {
 public:
  Run(const SandboxOptions& options, const control::Configuration& configuration, Sandbox& sandbox,
      const HostView& host, Plan& plan, Audit& audit, const Outputs& outputs, oci::Listing* listing)
      : options_(options),
        sandbox_(sandbox),
        host_(host),
        plan_(plan),
        audit_(audit),
        outputs_(outputs),
        listing_(listing),
        summary_(host.caller(), options.limits, configuration) {}

  Outcome<int> run(std::bitset<3> closed_streams, const std::string& scratch,
                   const Attendant& attendant) {
    is_watched_ = is_watched_ || attendant;
    Keeper keeper = TRY(Keeper::open(plan_, options_, is_watched_));
    if (is_watched_) log_lines(plan_.warnings);
    sandbox::Container container = plan_.layout.container(keeper.store_directory());
    container.host_name = options_.host_name;
    container.scratch_directory = scratch;
    container.tells_of_writes = audit_.is_on();
    container.asks = options_.asks;

    Outcome<int> status = attendant ? lend(container, keeper.layer(), attendant)
                                    : start_and_attend(container, closed_streams);
    sandbox_.end();
    if (is_watched_) log_lines(summary_.refusals());
    if (is_watched_ || status.value_or(0) != 0) log_lines(summary_.limits_hit());
    if (discarded_) log_line(*discarded_);
    // The changes are safe even if this fails.
    const auto kept = keeper.close();
    if (!kept.ok()) log_line(kept.error().message);
    if (kept.ok() && *kept) log_line(**kept);
    return status;
  }

  [[nodiscard]] Job::Interrupt interrupt() const { return interrupt_; }

 private:
  Outcome<control::ContainerId> start(const sandbox::Container& description) {
    if (plan_.gateway) TRY(sandbox_.ways_out().attach_gateway(*plan_.gateway));
    return sandbox_.create_container(description);
  }

  Outcome<int> lend(const sandbox::Container& description, const layer::Layer* layer,
                    const Attendant& attendant) {
    const auto container = TRY(start(description));
    Witness witness(sandbox_, nullptr, host_.caller(), audit_, summary_);
    const Outcome<void> end =
        attendant({sandbox_, container, plan_, layer,
                   [&](const sandbox::Event& event) { note(witness, event); }});
    const Overrun overrun = sandbox_.overrun();
    sandbox_.end();
    while (const auto event = sandbox_.next_event().value_or(std::nullopt)) note(witness, *event);
    if (overrun != Overrun::kNone) return status_for(overrun);
    TRY(Outcome<void>(end));
    return 0;
  }

  Outcome<int> start_and_attend(const sandbox::Container& description,
                                std::bitset<3> closed_streams) {
    const auto container = TRY(start(description));
    signals_ = TRY(relay::intercept_signals().context("cannot receive signals"));
    Streams streams = TRY(Streams::connect(closed_streams));
    const auto id = TRY(sandbox_.spawn(container, plan_.command, streams.guest_side()));
    streams.hand_over();

    Witness witness(sandbox_, streams.terminal(), host_.caller(), audit_, summary_);
    auto board = listing_ != nullptr ? TRY(listing_->open(sandbox_, {container, id, plan_.command}))
                                     : nullptr;
    Job job(
        board ? static_cast<sandbox::Line&>(*board) : sandbox_, id, streams,
        [&](const sandbox::Event& event) { note(witness, event); }, signals_.get(),
        options_.limits.need_warden() ? Job::OnStop::kStopSandbox : Job::OnStop::kStop);
    const Outcome<Job::End> end = job.run();
    const Overrun overrun = end.ok() ? Overrun::kNone : sandbox_.overrun();
    interrupt_ = job.interrupt();
    board.reset();
    streams.close_input();
    witness.stop_asking();

    if (end.ok() && std::holds_alternative<control::Exited>(*end)) {
      // The command's status matters more than a failure here.
      const Outcome<void> wound_up = wind_up(container, witness, streams);
      if (!wound_up.ok() && sandbox_.overrun() == Overrun::kNone)
        log_line(wound_up.error().message);
    }
    sandbox_.end();
    while (const auto event = sandbox_.next_event().value_or(std::nullopt)) note(witness, *event);
    while (streams.has_output()) relay_after_exit(streams);

    const int status =
        overrun != Overrun::kNone ? status_for(overrun) : status_for(TRY(Outcome<Job::End>(end)));
    if (status != 0) witness.network().note_failure();
    TRY(streams.check_output());
    return status;
  }

  void note(Witness& witness, const sandbox::Event& event) {
    const auto* line = std::get_if<control::LogLine>(&event);
    if (line != nullptr && line->is_trace)
      return write_trace_line(outputs_.trace.get(), line->text);
    const auto* notice = std::get_if<control::Notice>(&event);
    if (notice != nullptr && notice->kind == control::Notice::Kind::kExecuted) outputs_.begin();
    witness.note(event);
  }

  // On Linux, what a program has written to a socket is still delivered after it exits.
  Outcome<void> wind_up(control::ContainerId container, Witness& witness, Streams& streams) {
    sandbox_.ways_out().finish();
    TRY(await<sandbox::NetworkFinished>(witness, streams));
    const auto trees = watched_trees(plan_);
    if (!is_watched_ || trees.empty()) return {};
    sandbox_.order(control::ListChanges{
        .container = container, .trees = trees, .count_limit = kChangesCounted});
    discarded_ =
        describe_discarded(plan_, TRY(await<control::Changes>(witness, streams)), kChangesCounted);
    return {};
  }

  template <class Awaited>
  Outcome<Awaited> await(Witness& witness, Streams& streams) {
    for (;;) {
      while (const auto event = TRY(sandbox_.next_event())) {
        if (const auto* awaited = std::get_if<Awaited>(&*event)) return *awaited;
        note(witness, *event);
      }
      relay_after_exit(streams, sandbox_.fd());
    }
  }

  // Relays for a step, or until `fd` is readable. The command has ended, and a reader that never
  // reads could hold the launcher up, so signals now act on the launcher.
  void relay_after_exit(Streams& streams, int fd = -1) const {
    std::array polls{pollfd{.fd = signals_.get(), .events = POLLIN},
                     pollfd{.fd = fd, .events = POLLIN}};
    streams.relay(polls);
    const int signal = polls[0].revents != 0 ? relay::Intercepted::read(signals_.get()).signal : 0;
    struct sigaction action {};
    if (signal != 0 && sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      relay::suffer(signal, false);
    }
  }

  int status_for(Overrun overrun) {
    audit_.add({"launcher", "limit", overrun == Overrun::kTime ? "timeout" : "memory"});
    log_line(summary_.explain(overrun));
    return overrun == Overrun::kTime ? kTimedOut : kKilledBySignal + SIGKILL;
  }

  [[nodiscard]] int status_for(const Job::End& end) const {
    if (const auto* refusal = std::get_if<control::Refused>(&end)) {
      const Verdict verdict = explain_refusal(*refusal, plan_, host_);
      log_line(verdict.message);
      return verdict.status;
    }
    const auto& exited = std::get<control::Exited>(end);
    if (exited.code == kNotFound) {
      if (const auto advice = explain_missing_interpreter(plan_, host_)) log_line(*advice);
    }
    return exited.signal != 0 ? kKilledBySignal + exited.signal : exited.code;
  }

  const SandboxOptions& options_;
  Sandbox& sandbox_;
  const HostView& host_;
  Plan& plan_;
  Audit& audit_;
  const Outputs& outputs_;
  oci::Listing* listing_;  // Null unless it has a name.
  Summary summary_;
  // Remarks are for people. A script's stderr holds only what the command wrote.
  bool is_watched_ = isatty(STDERR_FILENO) != 0;
  UniqueFd signals_;
  Job::Interrupt interrupt_ = Job::Interrupt::kNone;
  std::optional<std::string> discarded_;
};

AuditRecord first_record(const DoCommand& command, const Plan& plan) {
  AuditRecord record{"launcher", "start"};
  record.details.text("isolation", sandbox::name_of(command.options.isolation));
  record.details.text_if_any("workspace", plan.workspace).texts("arguments", command.arguments);
  return record;
}

Outcome<int> launch(DoCommand command, const Attendant& attendant) {
  const SandboxOptions& options = command.options;
  const auto closed_streams = relay::plug_closed_streams();
  const Heritage heritage = Heritage::current();
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the roles could not be waited for.

  if (!options.image.empty()) TRY(use_image(command.options, RealHost()));

  // The sentry gets ready while the rest is planned.
  const std::string scratch = scratch_directory();
  control::Configuration configuration = sandbox::configuration_for(options.limits, scratch);
  configuration.tracing = options.strace.tracing();
  configuration.patches_programs = !options.no_patching;
  configuration.notices_programs =
      !options.audit.empty() || !options.pcap.empty() || !options.strace.file.empty();
  const auto sandbox = TRY(Sandbox::start(options.isolation, configuration, options.limits));

  auto listing = options.name.empty()
                     ? nullptr
                     : TRY(oci::Listing::create(options.root, options.name, options.isolation));
  const RealHost host;
  Plan plan = TRY(make_plan(options, command.arguments, host));
  if (const auto advice = explain_substitution(plan, host)) {
    log_line(*advice);
    return kNotFound;
  }
  heritage.pass_to(plan.command);

  const Outputs outputs = TRY(open_outputs(options, plan.own));
  const auto capture = TRY(Capture::start(outputs.pcap.get(), *sandbox));
  Audit audit = TRY(Audit::open(plan.own.audit));
  audit.add(first_record(command, plan));
  Run run(options, configuration, *sandbox, host, plan, audit, outputs, listing.get());
  Outcome<int> status = run.run(closed_streams, scratch, attendant);
  listing.reset();  // This process may be about to die of a signal.
  if (capture) status = capture->finish(std::move(status));
  if (outputs.trace) status = outputs.trace->finish(std::move(status));
  TRY(audit.finish(
      {"launcher", "exit", {}, JsonObject().number("status", status.value_or(kOwnFailure))}));
  if (status.value_or(0) == kKilledBySignal + SIGINT) share_interrupt(run.interrupt());
  return status;
}

}  // namespace

Outcome<int> run(const DoCommand& command) { return launch(command, nullptr); }

Outcome<int> run_attended(const SandboxOptions& options, const Attendant& attendant) {
  return launch({options, {"/bin/sh"}}, attendant);
}

}  // namespace cordon::cli
