#include "tools/cordon/cli/extraction.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/base/host_io.h"
#include "tools/cordon/cli/plan.h"
#include "tools/cordon/cli/trial.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

std::vector<std::string> tar_command(const std::string& member) {
  // A sandbox can make no device, and has a /dev of its own.
  std::vector<std::string> words{"tar",
                                 "--extract",
                                 "--numeric-owner",
                                 "--same-permissions",
                                 "--warning=none",
                                 "--anchored",
                                 "--exclude=dev/*",
                                 "--exclude=./dev/*",
                                 "--directory=/target",
                                 member.empty() ? "--file=/source" : "--file=/source/" + member};
  return words;
}

// It cannot grow, however much is written to it.
Result<UniqueFd> create_small_file(size_t size) {
  UniqueFd file(memfd_create("errors", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid()) return Errno::last();
  TRY(host::truncate(file.get(), size));
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW) != 0) return Errno::last();
  return file;
}

}  // namespace

Outcome<void> extract(const std::string& source, const std::string& member,
                      const std::string& target, sandbox::Isolation isolation, uint64_t room,
                      const HostView& host) {
  // As anyone but root, tar leaves owners out, and copes with directories that are read-only.
  const SandboxOptions options{.is_for_others = true, .limits = {.memory = 2 * kGiB, .disk = room}};
  const Plan plan = TRY(make_plan(options, tar_command(member), host));
  sandbox::Container container = plan.layout.container();
  container.host_name = options.host_name;
  container.mount_host({.path = source}, "/source", control::Sharing::kReadOnly);
  container.mount_host({.path = target}, "/target", control::Sharing::kReadWrite);
  container.exports.back().allows_set_id = true;

  const UniqueFd errors =
      TRY(create_small_file(64 * kKiB).context("cannot make a file for tar's errors"));
  sandbox::Stdio stdio;
  stdio.streams[STDERR_FILENO] = {control::Stream::Kind::kHostFile, errors.get()};
  const auto sandbox = TRY(sandbox::Sandbox::start(
      isolation, sandbox::configuration_for(options.limits, target), options.limits));
  TRY(sandbox->spawn(TRY(sandbox->create_container(container)), plan.command, stdio));
  const Outcome<void> end = await_success(*sandbox, "tar", std::nullopt);
  if (end.ok()) return {};

  std::array<std::byte, 400> start{};
  const size_t size = host::read_at(errors.get(), start, 0).value_or(0);
  const std::string_view first_line =
      split(split(as_text(Bytes(start).first(size)), '\0').front(), '\n').front();
  const std::string what =
      member.empty() ? "cannot unpack it: " : "cannot unpack its " + member + ": ";
  return Failure{what + (first_line.empty() ? end.error().message : std::string(first_line))};
}

}  // namespace cordon::cli
