// The guest is hostile, and an input is a program in the text form of docs/fuzzing.md. machine.h
// says what is checked; so is that no call gives an error that Linux keeps to itself.
//
//   CORDON_FUZZ_SHOW=1     prints each call's result
//   CORDON_FUZZ_TWICE=1    runs each program twice, and fails if a result or an output differs
//   CORDON_FUZZ_TALLY=F    writes to F, at the end, what came of each syscall
//   CORDON_FUZZ_SEEK='rmdir ENOTEMPTY'    takes that error of that call for a finding
//
// With either of the first two, it says why an input is not a program, and runs each once more
// under --strace, which must change nothing. Otherwise only some programs are traced, since that is
// slow.
#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/log.h"
#include "tools/fuzz/machine/machine.h"
#include "tools/fuzz/mutate/mutator.h"
#include "tools/fuzz/targets/syscalls/tally.h"
#include "tools/fuzz/targets/syscalls/used_trees.h"

namespace cordon::fuzz {
namespace {

using program::Step;

struct Settings {
  ~Settings() {
    if (tally_path != nullptr) tally.write(tally_path);
  }

  [[nodiscard]] bool is_thorough() const { return shows || runs_twice; }

  bool shows = getenv("CORDON_FUZZ_SHOW") != nullptr;
  bool runs_twice = getenv("CORDON_FUZZ_TWICE") != nullptr;
  const char* tally_path = getenv("CORDON_FUZZ_TALLY");
  const char* sought = getenv("CORDON_FUZZ_SEEK");
  Tally tally;
} settings;

std::string spell_result(uint64_t result) {
  if (is_error(result)) return fmt::format("-1 {}", strerrorname_np(static_cast<int>(-result)));
  return result >> 32 == 0 ? std::to_string(result) : fmt::format("{:#x}", result);
}

std::string outputs_of(const Step& step, platform::AddressSpace& space) {
  std::string bytes;
  for (const program::Output& output : step.outputs) {
    std::vector<std::byte> part(std::min(output.range.size(), kPageSize));
    bytes += as_text(Bytes(part).first(space.read(output.range.start, part)));
  }
  return bytes;
}

void check_result(const program::Call& call, uint64_t result) {
  // These give whatever number the guest has put there.
  if (call.call->name == "rt_sigreturn" || call.call->number == program::kReturnTo) return;
  const bool is_linux_error = !is_error(result) || -result <= EHWPOISON;
  CHECK(is_linux_error);
  if (settings.sought == nullptr || !is_error(result)) return;
  const bool is_sought = settings.sought == call.call->name + spell_result(result).substr(2);
  CHECK(!is_sought);
}

struct Performance {
  std::vector<std::string> seen;  // All that the guest saw, if the program is to be run twice.
  Ending ending;
};

Performance perform(const program::Program& program, std::span<const Step> steps, bool traces) {
  std::vector<std::string> seen;
  const UsedTrees trees(program);
  RunOptions options{.wants_tree = [&](std::string_view tree) { return trees.has(tree); },
                     .traces = traces};
  if (settings.tally_path != nullptr) {
    options.on_start = [](const Step& step) { settings.tally.note_start(step); };
  }
  options.on_return = [&](const Step& step, uint64_t result, platform::AddressSpace& space) {
    const program::Call& call = program.calls[static_cast<size_t>(&step - steps.data())];
    check_result(call, result);
    if (settings.tally_path != nullptr) settings.tally.note_return(step, result);
    if (settings.shows && !traces) {
      fmt::print(stderr, "{}  # {}\n", print(program, call), spell_result(result));
    }
    if (settings.runs_twice) {
      seen.push_back(fmt::format("line {}: {} {}", call.line, result, outputs_of(step, space)));
    }
  };
  const Ending ending = run(steps, options);
  return {std::move(seen), ending};
}

void check_sameness(const std::vector<std::string>& first, const std::vector<std::string>& second) {
  const auto [differing, other] =
      std::mismatch(first.begin(), first.end(), second.begin(), second.end());
  if (differing != first.end()) log_line("the runs differ at " + *differing);
  CHECK(first == second);
}

Outcome<void> test(std::string_view text) {
  const program::Program program = TRY(program::parse(text));
  const std::vector<Step> steps = TRY(program::lay_out(program));
  const auto first = perform(program, steps, !settings.is_thorough() && text.size() % 16 == 0);
  if (settings.runs_twice) check_sameness(first.seen, perform(program, steps, false).seen);
  if (!settings.is_thorough()) return {};
  // The tracer's own copies count against the machine's limit.
  const Performance traced = perform(program, steps, true);
  if (!traced.ending.copied_too_much) check_sameness(first.seen, traced.seen);
  return {};
}

std::string_view text_of(const uint8_t* data, size_t size) {
  return as_text(std::as_bytes(std::span(data, size)));
}

size_t put(std::string_view text, uint8_t* data, size_t size) {
  return copy_bytes(std::as_writable_bytes(std::span(data, size)), text_bytes(text));
}

}  // namespace

// libFuzzer would take what a first run keeps for a leak, and run that input again.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  run({}, {.traces = true});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Outcome<void> tested = test(text_of(data, size));
  if (!tested.ok() && settings.is_thorough()) log_line(tested.error().message);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return put(mutate(text_of(data, size), seed, max_size), data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size,
                                            const uint8_t* second, size_t second_size, uint8_t* out,
                                            size_t max_size, unsigned seed) {
  return put(cross(text_of(first, first_size), text_of(second, second_size), seed, max_size), out,
             max_size);
}

}  // namespace cordon::fuzz
