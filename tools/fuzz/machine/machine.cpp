#include "tools/fuzz/machine/machine.h"

#include <list>

#include "tools/fuzz/machine/guest_thread.h"
#include "tools/fuzz/machine/sandbox.h"

namespace cordon::fuzz {
namespace {

using program::Step;

// How long a blocked call is waited for. It is past TCP's timeouts, and costs nothing.
constexpr Duration kPatience = Duration::seconds(200);
constexpr int kMaxDeadlines = 12;
constexpr Duration kTimeForStep = Duration::microseconds(100);

class InProcessPlatform final : public platform::Platform {
 public:
  InProcessPlatform(Scheduler& scheduler, Stage& stage) : scheduler_(scheduler), stage_(stage) {}

  [[nodiscard]] const Layout& layout() const override { return kLayout; }
  Result<std::unique_ptr<platform::AddressSpace>> create_address_space() override {
    scheduler_.check_may_wait();
    if (scheduler_.is_failure_due()) return Errno{ENOMEM};
    return std::make_unique<SimulatedSpace>(
        [this](SimulatedSpace& space) { return create_guest_thread(scheduler_, stage_, space); });
  }
  Result<void> memory_barrier() override {
    scheduler_.check_may_wait();
    return {};
  }

 private:
  static constexpr Address kEnd = SimulatedSpace::kGuest.end;
  static constexpr Layout kLayout{SimulatedSpace::kGuest, {kEnd, kEnd + kPageSize}, kFpLayout};

  Scheduler& scheduler_;
  Stage& stage_;
};

// Hands out the steps, by the rules of script.h.
class Director final : public Stage {
 public:
  Director(Scheduler& scheduler, const RunOptions& options)
      : scheduler_(scheduler), options_(options) {
    variables_.fill(program::kUnset);
  }

  void perform(Sandbox& sandbox, std::span<const Step> steps) {
    for (const Step& step : steps) {
      scheduler_.tick(kTimeForStep);
      scheduler_.await_deadline(scheduler_.monotonic());
      if (step.number == program::kOutside) {
        cause(sandbox, step);
      } else {
        assign(sandbox, step);
      }
      scheduler_.settle();
      for (size_t task = 0; task < actors_.size(); ++task) {
        if (pauses_[task] == 0) continue;
        if (--pauses_[task] == 0) unpause(actors_[task]);
      }
    }
    // A task that has not yet begun its step must not pause once it does.
    for (Actor& actor : actors_) {
      if (!actor.has_begun) actor.step = nullptr;
    }
    for (Actor& actor : actors_) unpause(actor);
  }

  Actor& actor(uint64_t index_if_new) override {
    Scheduler::Thread* thread = scheduler_.current();
    for (Actor& actor : actors_) {
      if (actor.thread == thread) return actor;
    }
    const bool is_expected =
        index_if_new < actors_.size() && actors_[index_if_new].thread == nullptr;
    Actor& actor = is_expected ? actors_[index_if_new] : extras_.emplace_back();
    return actor = {is_expected ? static_cast<uint32_t>(index_if_new) : 0, thread,
                    scheduler_.create_parker()};
  }

  [[nodiscard]] uint64_t value_of(const program::Operand& operand) const override {
    return operand.constant + (operand.variable ? variables_[*operand.variable] : 0);
  }

  void note_return(const Step& step, uint64_t result, platform::AddressSpace& space) override {
    if (step.result) variables_[*step.result] = result;
    for (const program::Slot& slot : step.captures) {
      uint64_t value = 0;
      if (is_error(result) ||
          space.read(slot.address, mutable_bytes_of(value).first(slot.type->size)) == 0)
        break;
      variables_[*slot.operand.variable] = slot.type->narrow(value);
    }
    if (options_.on_return) options_.on_return(step, result, space);
  }

 private:
  void cause(Sandbox& sandbox, const Step& step) {
    const auto event = static_cast<program::Event>(value_of(step.arguments[0]));
    const auto number = static_cast<uint32_t>(value_of(step.arguments[1]));
    if (event != program::Event::kWait) return sandbox.cause(event, number);
    const Duration end = scheduler_.monotonic() + Duration::milliseconds(number);
    for (int count = 0; count < kMaxDeadlines && scheduler_.await_deadline(end); ++count) continue;
    scheduler_.tick(end - scheduler_.monotonic());
  }

  void assign(Sandbox& sandbox, const Step& step) {
    Actor& actor = actors_[step.task];
    if (actor.is_busy()) unpause(actor);
    const Duration limit = scheduler_.monotonic() + kPatience;
    for (int count = 0; count < kMaxDeadlines && actor.is_busy(); ++count) {
      if (!scheduler_.await_deadline(limit)) break;
    }
    if (actor.is_busy()) {
      sandbox.interrupt(actor.tid);
      scheduler_.settle();
    }
    if (!actor.is_alive() || actor.is_busy()) return;
    if (options_.on_start) options_.on_start(step);
    actor.step = &step;
    actor.faults = 0;
    actor.parker->wake();
    pauses_[step.task] = step.meddling.pause_at != 0 ? step.meddling.pause_length + 1 : 0;
  }

  void unpause(Actor& actor) {
    if (!actor.is_alive()) return;
    scheduler_.unpause(*actor.thread);
    scheduler_.settle();
  }

  Scheduler& scheduler_;
  const RunOptions& options_;
  std::array<Actor, program::kMaxTasks> actors_;
  std::array<uint32_t, program::kMaxTasks> pauses_{};  // In steps.
  std::list<Actor> extras_;                            // Tasks that get no steps.
  std::array<uint64_t, program::kMaxVariables> variables_{};
};

}  // namespace

Ending run(std::span<const Step> steps, const RunOptions& options) {
  Scheduler scheduler;
  const Descriptors descriptors(scheduler);
  Director director(scheduler, options);
  InProcessPlatform platform(scheduler, director);
  HostTrees trees(options.wants_tree);
  for (const auto& [name, contents] : options.executables) trees.install(name, contents);

  const auto pass_on = [&](const control::Event& event) {
    const auto* line = std::get_if<control::LogLine>(&event);
    if (line != nullptr && options.log) options.log(line->text);
  };
  Sandbox sandbox(scheduler, platform, trees, {options.traces, pass_on});
  director.perform(sandbox, steps);
  return {descriptors.has_refused_copy()};
}

}  // namespace cordon::fuzz
