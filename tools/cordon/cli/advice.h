// The lines that tell the user what went wrong or was lost, and what to do about it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cordon/cli/plan.h"

namespace cordon::cli {

// As in shells, Docker and timeout(1).
inline constexpr int kTimedOut = 124;
inline constexpr int kOwnFailure = 125;
inline constexpr int kNotExecutable = 126;
inline constexpr int kNotFound = 127;

struct Verdict {
  int status;
  std::string message;
};

Verdict explain_refusal(const control::Refused& refusal, const Plan& plan, const HostView& host);

// For a command that has exited with kNotFound: if it is a script for `env NAME`, and NAME is only
// on the host, says how to mount it.
std::optional<std::string> explain_missing_interpreter(const Plan& plan, const HostView& host);

// Before the command starts: if PATH would lead to another program than on the host, for it or for
// the NAME of its `env NAME`, says how to mount the host's.
std::optional<std::string> explain_substitution(const Plan& plan, const HostView& host);

// The copy-on-write trees that the user might expect changes to stay in, and that no layer holds.
std::vector<std::string> watched_trees(const Plan& plan);

// `changes` has an entry for each of `watched_trees`, counted up to `count_limit`.
std::optional<std::string> describe_discarded(const Plan& plan, const control::Changes& changes,
                                              uint32_t count_limit);

}  // namespace cordon::cli
