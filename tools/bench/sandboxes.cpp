#include "tools/bench/sandboxes.h"

#include <unistd.h>

#include <future>
#include <span>

#include <fmt/core.h>

#include "tools/bench/timing.h"
#include "tools/bench/watchdog.h"

namespace cordon::bench {
namespace {

double milliseconds_now() { return microseconds_now() / 1e3; }

Outcome<double> megabytes_of_descendants() {
  sleep(1);  // For the last exec, and whatever a runtime tidies up after it.
  return static_cast<double>(TRY(memory_of_descendants())) / 1e6;
}

// Gives the launches per second.
Outcome<double> keep_launching(const Command& launcher, int milliseconds) {
  const double start = milliseconds_now();
  for (int launches = 1;; ++launches) {
    TRY(run(launcher + Command{"/bin/true"}));
    const double elapsed = milliseconds_now() - start;
    if (elapsed >= milliseconds) return launches * 1e3 / elapsed;
  }
}

// No sandbox is waited for until all have been asked.
Outcome<void> call_roll(std::span<Child> sandboxes) {
  const auto line_for = [](size_t index) { return fmt::format("sandbox {}", index); };
  for (size_t index = 0; index < sandboxes.size(); ++index) {
    TRY(sandboxes[index].write_line(line_for(index)));
  }
  for (size_t index = 0; index < sandboxes.size(); ++index) {
    if (sandboxes[index].read_line() != line_for(index)) {
      return Failure{fmt::format("{} did not answer", line_for(index))};
    }
  }
  return {};
}

}  // namespace

Outcome<std::vector<double>> time_runs(const Command& command, int count) {
  std::vector<double> times;
  for (; count > 0; --count) {
    const double start = milliseconds_now();
    TRY(run(command));
    times.push_back(milliseconds_now() - start);
  }
  return times;
}

Outcome<double> launches_per_second(const Command& launcher, int milliseconds) {
  std::vector<std::future<Outcome<double>>> rates(static_cast<size_t>(count_cores()));
  for (auto& rate : rates) {
    rate = std::async(std::launch::async, keep_launching, launcher, milliseconds);
  }
  double total = 0;
  for (auto& rate : rates) total += TRY(rate.get());
  return total;
}

Outcome<double> idle_megabytes(const Command& launcher, int count) {
  const auto sandboxes = TRY(start_scripts(launcher, count, "exec sleep 1000"));
  const double total = TRY(megabytes_of_descendants());
  for (const Child& sandbox : sandboxes) {
    if (sandbox.has_ended()) return Failure{"a sandbox ended before it was measured"};
  }
  return total / count;
}

Outcome<Fleet> run_fleet(const Command& launcher, int count) {
  const auto available = static_cast<double>(TRY(Load::now()).available_bytes);
  const double start = milliseconds_now();
  std::vector<Child> sandboxes;
  for (; count > 0; --count) {
    sandboxes.push_back(TRY(Child::start(launcher + Command{"/bin/cat"}, Child::Input::kPipe)));
  }
  TRY(call_roll(sandboxes));
  const double milliseconds = milliseconds_now() - start;
  const double megabytes = TRY(megabytes_of_descendants());
  const double taken = available - static_cast<double>(TRY(Load::now()).available_bytes);

  // Each has now answered before and after the measurement, so all were alive during it.
  TRY(call_roll(sandboxes));
  for (Child& sandbox : sandboxes) sandbox.end_input();
  for (Child& sandbox : sandboxes) TRY(sandbox.wait());
  return Fleet{milliseconds, megabytes, taken / 1e6};
}

Outcome<std::vector<Child>> start_scripts(const Command& launcher, int count,
                                          const std::string& script) {
  std::vector<Child> children;
  for (; count > 0; --count) {
    children.push_back(
        TRY(Child::start(launcher + Command{"/bin/sh", "-c", "echo up; " + script})));
    if (children.back().read_line() != "up") return Failure{"a process did not start"};
  }
  return children;
}

}  // namespace cordon::bench
