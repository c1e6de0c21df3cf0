// What is compared: native Linux, each of Cordon's tiers, and gVisor.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "tools/bench/processes.h"

namespace cordon::bench {

enum Runtime : size_t { kNative, kSeccomp, kKvm, kMicrovm, kGvisor };
// A tier's is also its name for --isolation.
constexpr std::array<std::string_view, 5> kRuntimeNames{"native", "seccomp", "kvm", "microvm",
                                                        "gvisor"};

template <class T>
using PerRuntime = std::array<T, kRuntimeNames.size()>;

// In a row's unit. Empty for a runtime that was not measured.
using Figures = PerRuntime<std::optional<double>>;

constexpr bool is_tier(Runtime runtime) { return runtime != kNative && runtime != kGvisor; }

// What goes before a command to run it in the current directory, on the host's root, with a private
// /tmp and no network. A tier's ends with "--".
Outcome<Command> launcher_for(Runtime runtime);
// The same, but what the command does to the current directory is done on the host.
Outcome<Command> sharing_launcher_for(Runtime runtime);

// Makes, in the current directory, an OCI bundle of /bin/true.
Outcome<void> make_bundle();
// The whole command that runs it. Native is runc.
Outcome<Command> bundle_runner_for(Runtime runtime);

}  // namespace cordon::bench
