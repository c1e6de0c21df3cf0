// Runs during the build: writes the C++ source of the Program for the policy it is linked with.
//
//   compile_policy NAMESPACE::SYMBOL OUTPUT.cpp

#include <seccomp.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "platform/jail/policy.h"

namespace cordon::jail {
namespace {

using Context = std::unique_ptr<void, decltype(&seccomp_release)>;

Outcome<void> checked(int status, std::string_view what) {
  if (status < 0) return failure(what, Errno{-status});
  return {};
}

Outcome<std::string> name_of(int syscall) {
  const std::unique_ptr<char, decltype(&free)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, syscall), free);
  if (!name) return Failure{fmt::format("libseccomp does not know syscall {}", syscall)};
  return std::string(name.get());
}

std::optional<uint32_t> placeholder_in(const Condition& condition) {
  const uint64_t position = condition.value - kFirstPlaceholder;
  if (position >= kMaxPlaceholders) return std::nullopt;
  return static_cast<uint32_t>(position);
}

scmp_arg_cmp translate(const Condition& condition) {
  const auto [argument, test, value, mask] = condition;
  if (test == Condition::Test::kAtMost) return {argument, SCMP_CMP_LE, value};
  if (test == Condition::Test::kAtLeast) return {argument, SCMP_CMP_GE, value};
  if (mask == UINT64_MAX) return {argument, SCMP_CMP_EQ, value};
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

std::string describe(const Condition& condition) {
  const auto [argument, test, value, mask] = condition;
  if (test == Condition::Test::kAtMost) return fmt::format("arg{} <= {:#x}", argument, value);
  if (test == Condition::Test::kAtLeast) return fmt::format("arg{} >= {:#x}", argument, value);
  if (placeholder_in(condition)) return fmt::format("arg{} == a number fixed at start", argument);
  if (mask == UINT64_MAX || mask == UINT32_MAX) {
    return fmt::format("arg{} == {:#x}", argument, value);
  }
  if (mask > INT64_MAX) return fmt::format("arg{} & ~{:#x} == {:#x}", argument, ~mask, value);
  return fmt::format("arg{} & {:#x} == {:#x}", argument, mask, value);
}

// libseccomp would drop such a rule in silence, or never match it.
Outcome<void> check(const Policy& policy, const Rule& rule) {
  const std::string name = TRY(name_of(rule.syscall));
  if (rule.reason.empty()) return Failure{name + " has no reason"};
  const auto rivals =
      std::count_if(policy.rules.begin(), policy.rules.end(),
                    [&](const Rule& other) { return other.syscall == rule.syscall; });
  if (rule.conditions.empty() && rivals > 1) {
    return Failure{name + " has a rule without conditions, which hides its others"};
  }
  for (const Condition& condition : rule.conditions) {
    if ((condition.value & ~condition.mask) != 0) return Failure{name + " can never match"};
  }
  return {};
}

Outcome<std::vector<sock_filter>> compile(const Policy& policy) {
  const uint32_t otherwise =
      policy.otherwise == Otherwise::kTrap ? SCMP_ACT_TRAP : SCMP_ACT_KILL_PROCESS;
  // The machine that builds need not have the features of the one that runs.
  TRY(checked(seccomp_api_set(3), "seccomp_api_set"));
  const Context context(seccomp_init(otherwise), seccomp_release);
  if (!context) return Failure{"seccomp_init failed"};
  TRY(checked(seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, otherwise), "bad arch"));

  uint8_t priority = UINT8_MAX;
  for (const Rule& rule : policy.rules) {
    TRY(check(policy, rule));
    std::vector<scmp_arg_cmp> tests(rule.conditions.size());
    std::transform(rule.conditions.begin(), rule.conditions.end(), tests.begin(), translate);
    const uint32_t action =
        rule.error == 0 ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(static_cast<uint32_t>(rule.error));
    const std::string name = TRY(name_of(rule.syscall));
    TRY(checked(seccomp_rule_add_exact_array(context.get(), action, rule.syscall,
                                             static_cast<unsigned>(tests.size()), tests.data()),
                name));
    TRY(checked(seccomp_syscall_priority(context.get(), rule.syscall, priority), name));
    if (priority > 0) --priority;
  }

  const UniqueFd file = TRY(host::create_memory_file(0).context("memfd_create"));
  TRY(checked(seccomp_export_bpf(context.get(), file.get()), "seccomp_export_bpf"));
  std::vector<sock_filter> program(BPF_MAXINSNS + 1);
  const size_t size =
      TRY(host::read_at(file.get(), std::as_writable_bytes(std::span(program)), 0).context("read"));
  program.resize(size / sizeof(sock_filter));
  if (program.size() > BPF_MAXINSNS) return Failure{"the program is too long"};
  return program;
}

Outcome<std::string> source_for(const Policy& policy, std::string_view symbol) {
  std::string instructions;
  for (const auto [code, if_true, if_false, constant] : TRY(compile(policy))) {
    instructions +=
        fmt::format("    {{{:#x}, {}, {}, {:#x}}},\n", code, if_true, if_false, constant);
  }
  std::string listing;
  uint32_t placeholders = 0;
  for (const Rule& rule : policy.rules) {
    std::string conditions;
    for (const Condition& condition : rule.conditions) {
      conditions += (conditions.empty() ? "" : " and ") + describe(condition);
      if (const auto position = placeholder_in(condition)) {
        placeholders = std::max(placeholders, *position + 1);
      }
    }
    listing += fmt::format("{}\n{}\n{}\n{}\n", TRY(name_of(rule.syscall)), conditions,
                           rule.error == 0 ? "allow" : strerrorname_np(rule.error),
                           printable(rule.reason));
  }
  const size_t split = symbol.rfind("::");
  if (split == std::string_view::npos) return Failure{"the symbol needs a namespace"};
  return fmt::format(R"source(// Generated from a policy file.
#include "platform/jail/seccomp.h"

namespace {} {{

static constexpr sock_filter kInstructions[] = {{
{}}};

extern constinit const ::cordon::jail::Program {}{{"{}", kInstructions, {}, R"rules({})rules"}};

}}
)source",
                     symbol.substr(0, split), instructions, symbol.substr(split + 2), policy.name,
                     placeholders, listing);
}

Outcome<void> generate(const char* symbol, const char* path) {
  const std::string source = TRY(source_for(policy(), symbol));
  FILE* file = fopen(path, "we");
  if (file == nullptr) return failure(path, Errno::last());
  const bool written = fputs(source.c_str(), file) >= 0;
  if (fclose(file) != 0 || !written) return failure(path, Errno::last());
  return {};
}

}  // namespace
}  // namespace cordon::jail

int main(int argc, char** argv) {
  const cordon::Outcome<void> outcome =
      argc == 3 ? cordon::jail::generate(argv[1], argv[2])
                : cordon::Failure{"usage: compile_policy NAMESPACE::SYMBOL OUTPUT.cpp"};
  if (!outcome.ok()) cordon::log_line(outcome.error().message);
  return outcome.ok() ? 0 : 1;
}
