#include "tools/cordon/serve/fleet/instance.h"

#include <future>

#include "platform/base/defer.h"
#include "platform/base/log.h"
#include "tools/cordon/cli/network_advice.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/serve/fleet/state.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

// So that no sandbox can flood the operator's log.
constexpr size_t kMaxLines = 20;
constexpr size_t kMaxLine = 400;
constexpr size_t kMaxSamples = 120;

std::optional<std::string> line_for(const sandbox::Event& event) {
  if (const auto* line = std::get_if<control::LogLine>(&event)) return line->text;
  const auto* report = std::get_if<gateway::Report>(&event);
  if (const auto* refusal = std::get_if<gateway::Refusal>(report)) return cli::explain(*refusal);
  if (const auto* trouble = std::get_if<gateway::Trouble>(report)) return trouble->text;
  return std::nullopt;
}

// If that cannot be told, it is taken to be full, and its client can still read and remove.
uint64_t disk_used(const Instance::Home& home, uint64_t limit) {
  const Result<UniqueFd> trees = layer::locate(trees_of(home.directory));
  const Result<uint64_t> used = trees.ok() ? layer::space_of(trees->get()) : trees.error();
  if (!used.ok())
    log_line(failure(fmt::format("sandbox {}: cannot measure its files", home.id), used.error())
                 .message);
  return used.value_or(limit);
}

}  // namespace

Answer<std::shared_ptr<Instance>> Instance::start(const Blueprint& blueprint, const Home& home,
                                                  const gateway::Narrowing& narrowing) {
  if (home.is_new)
    TRY(guest::or_internal("cannot make the sandbox's directory",
                           make_sandbox_directory(home.directory)));
  std::optional<gateway::Config> gateway = blueprint.layout_and_command.gateway;
  if (gateway) gateway->policy.narrowing = narrowing;
  sandbox::Container container = blueprint.container(trees_of(home.directory), home.is_new);
  const uint64_t used = home.is_new ? 0 : disk_used(home, blueprint.configuration.disk_limit);
  for (control::Mount& mount : container.mounts) {
    if (mount.store) mount.store->export_used = used;
  }
  const Launch launch = [&](sandbox::Sandbox& sandbox) -> Outcome<control::ContainerId> {
    if (gateway) TRY(sandbox.ways_out().attach_gateway(*gateway));
    return sandbox.create_container(container);
  };

  auto instance = std::make_shared<Instance>(blueprint);
  instance->started_ = time_of_day();
  const auto settled = std::make_shared<std::promise<void>>();
  instance->owner_ =
      TRY(guest::start_thread([self = instance.get(), id = home.id, &launch, settled] {
        const Defer finish([&] {
          self->has_ended_ = true;
          if (!self->remote_) settled->set_value();
        });
        const Outcome<void> end = self->own_sandbox(id, launch, [&] { settled->set_value(); });
        if (!end.ok()) self->last_words_ = end.error().message;
      }));
  settled->get_future().wait();

  const Answer<void> ready = instance->remote_
                                 ? TRY(guest::Actor::find(instance->remote_)).await_start()
                                 : Problem::gone();
  if (ready.ok()) return instance;
  instance->end();
  const std::string& reason =
      instance->last_words_.empty() ? ready.error().message : instance->last_words_;
  log_line(fmt::format("sandbox {} cannot start: {}", home.id, reason));
  return Problem{Status::kInternal, "the sandbox cannot start: " + reason};
}

// `launch` is good until it calls `announce`.
Outcome<void> Instance::own_sandbox(const std::string& id, const Launch& launch,
                                    const std::function<void()>& announce) {
  const cli::SandboxOptions& options = blueprint_.options;
  const auto sandbox =
      TRY(sandbox::Sandbox::start(options.isolation, blueprint_.configuration, options.limits));
  const control::ContainerId container = TRY(launch(*sandbox));
  auto remote = guest::Remote::create(*sandbox, container, blueprint_.layout_and_command.command);
  if (!remote.ok()) return Failure{remote.error().message};

  size_t lines = 0;
  const auto note = [&](const sandbox::Event& event) {
    const std::optional<std::string> line = line_for(event);
    if (!line || lines == kMaxLines) return;
    ++lines;
    log_line(fmt::format("sandbox {}: {}", id, line->substr(0, kMaxLine)));
  };
  remote_ = remote.take();
  announce();
  Outcome<void> end = remote_->attend(note);
  if (sandbox->overrun() == sandbox::Overrun::kMemory)
    end = Failure{"it went past its limit on memory"};
  if (!end.ok() && sandbox->overrun() != sandbox::Overrun::kTime) {
    log_line(fmt::format("sandbox {} has ended: {}", id, end.error().message.substr(0, kMaxLine)));
  }
  return end;
}

void Instance::assign(const Record& record) {
  guest::set_variables(remote_->model(), {{"E2B_SANDBOX", "true"},
                                          {"E2B_SANDBOX_ID", record.id},
                                          {"E2B_TEMPLATE_ID", record.template_name}});
  guest::set_variables(remote_->model(), record.variables);
}

void Instance::end() {
  if (remote_) remote_->stop();
  if (owner_.joinable()) owner_.join();
}

Answer<void> Instance::take_sample() {
  Sample sample{
      .usage = TRY(TRY(TRY(guest::Actor::find(remote_)).send(guest::errand::Measure{}, "usage"))
                       .expect<guest::errand::Usage>())};
  const std::lock_guard lock(sampling_);
  sample.time = time_of_day();
  const Sample last = samples_.empty() ? Sample{started_} : samples_.back();
  const Duration offered = (sample.time - last.time) * blueprint_.configuration.cpu_count;
  const auto used =
      static_cast<double>((sample.usage.cpu_time - last.usage.cpu_time).in_nanoseconds());
  sample.cpu_percent = std::clamp(
      100 * used / static_cast<double>(std::max<int64_t>(offered.in_nanoseconds(), 1)), 0.0, 100.0);
  if (samples_.size() == kMaxSamples) samples_.pop_front();
  samples_.push_back(sample);
  return {};
}

std::vector<Instance::Sample> Instance::samples() const {
  const std::lock_guard lock(sampling_);
  return {samples_.begin(), samples_.end()};
}

}  // namespace cordon::serve
