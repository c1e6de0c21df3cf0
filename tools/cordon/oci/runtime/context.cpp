#include "tools/cordon/oci/runtime/context.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "platform/base/host_io.h"
#include "platform/base/processes.h"
#include "tools/cordon/relay/streams.h"
#include "tools/cordon/text/text.h"

namespace cordon::oci {
namespace {

Outcome<int> run(Context& /*context*/, const Failure& failure) { return failure; }

// Engines leak descriptors, which would otherwise last as long as the container.
Outcome<void> close_strays(const Command::Verb& verb) {
  const auto* create = std::get_if<Create>(&verb);
  const auto* exec = std::get_if<Exec>(&verb);
  if (create == nullptr && exec == nullptr) return {};
  const uint32_t end =
      3 + (create != nullptr ? create->attachment : exec->attachment).extra_descriptors;
  for (uint32_t fd = 3; fd < end; ++fd) {
    if (fcntl(static_cast<int>(fd), F_GETFD) < 0)
      return Failure{fmt::format("--preserve-fds: descriptor {} is not open", fd)};
  }
  // A shell's <(...) is not one.
  const std::string_view file = exec != nullptr ? exec->process_file : std::string_view();
  const uint32_t spared =
      file.starts_with("/dev/fd/") ? parse_number(file.substr(file.rfind('/') + 1)).value_or(0) : 0;
  if (spared > end) close_range(end, spared - 1, 0);
  close_range(std::max(end, spared + 1), ~0U, 0);
  return {};
}

}  // namespace

Outcome<Entry> Context::launcher_of(const Entry& entry) const {
  Outcome<Entry> launcher = TRY(registry()).find(entry.record().sandbox);
  if (!launcher.ok()) return Failure{call::kNotRunning};
  return launcher;
}

Outcome<void> Context::defer_to_launcher(const Entry& entry) const {
  const pid_t pid = TRY(launcher_of(entry)).pid();
  if (pid <= 0 || is_same_program(pid)) return {};
  std::vector<std::string> words = globals.words;
  words.insert(words.begin(), "cordon");
  execv(fmt::format("/proc/{}/exe", pid).c_str(), host::pointers_to(words).data());
  return failure("cannot run the release of cordon that started the sandbox", Errno::last());
}

Outcome<Caller> Context::call(const Entry& entry, int patience) const {
  return Caller::connect(TRY(launcher_of(entry)), patience);
}

Outcome<int> print(std::string_view text) {
  while (!text.empty())
    text.remove_prefix(
        TRY(host::write(STDOUT_FILENO, text_bytes(text)).context("cannot write to stdout")));
  return 0;
}

int run(const Command& command) {
  const std::bitset<3> closed_streams = relay::plug_closed_streams();
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, nothing could be waited for.
  const Outcome<void> tidied = close_strays(command.verb);
  Journal journal;
  Context context{command.globals, command.id, journal, closed_streams};
  const auto carry_out = [&]() -> Outcome<int> {
    TRY(journal.open(command.globals));
    if (!tidied.ok()) return tidied.error();
    return std::visit([&](const auto& verb) { return run(context, verb); }, command.verb);
  };
  const Outcome<int> status = carry_out();
  if (!status.ok()) journal.error(status.error().message);
  return status.value_or(context.failure_status);
}

}  // namespace cordon::oci
