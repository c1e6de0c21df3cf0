// stand-in TIER ATTEMPT [ARGUMENT...]: starts a sandbox whose sentry is attempts.cpp, and prints
// what its roles say and how it ends.
//
//   gofer RW RO          It has these two trees. In each, `hidden` is hidden and `locked`
//   protected. gateway PORT OTHER   It may call the first of these ports of the host's loopback.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "kvm/microvm/monitor/monitor.h"
#include "platform/base/ascii.h"
#include "platform/jail/cell.h"
#include "tests/isolation/stand_in/attempts.h"
#include "tools/cordon/sandbox/filters.h"
#include "tools/cordon/sandbox/roles.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::test {
namespace {

using sandbox::Sandbox;
using Words = std::vector<std::string>;

[[noreturn]] void stand_in(const jail::Program& filter) {
  Channel launcher{UniqueFd(jail::kFirstHandle)};
  const auto configuration = wire::decode<control::Configuration>(launcher.receive()->bytes);
  const auto words = split(configuration->cpu_description, '\n');
  const auto pid = static_cast<uint32_t>(getpid());
  CHECK(jail::Cell::enter().take().lock().ok());
  CHECK((filter.placeholder_count != 0 ? filter.install({pid}) : filter.install()).ok());
  make_attempt({words.begin(), words.end()}, launcher);
  _exit(0);
}

Outcome<void> equip(Sandbox& sandbox, const Words& words) {
  if (words[0] == "gofer") {
    using enum gofer::Rule::Effect;
    const std::vector<gofer::Rule> rules{{kHide, {"**", "hidden"}}, {kProtect, {"**", "locked"}}};
    sandbox::Container container;
    container.mount_host({.path = words.at(1), .rules = rules}, "/rw",
                         control::Sharing::kReadWrite);
    container.mount_host({.path = words.at(2), .rules = rules}, "/ro", control::Sharing::kReadOnly);
    TRY(sandbox.create_container(container));
  } else if (words[0] == "gateway") {
    gateway::Config config;
    config.policy.allow_host_port(static_cast<uint16_t>(std::stoi(words.at(1))));
    TRY(sandbox.ways_out().attach_gateway(config));
  }
  return {};
}

// Always fails, when the stand-in ends.
Outcome<void> launch(std::string_view tier, const Words& words) {
  control::Configuration configuration;
  for (const std::string& word : words) configuration.cpu_description += word + "\n";
  configuration.cpu_description +=
      std::to_string(getpid()) + "\n" + std::to_string(reinterpret_cast<uintptr_t>(&words));
  const auto* isolation = std::ranges::find(sandbox::kIsolations, tier, sandbox::name_of);
  CHECK(isolation != sandbox::kIsolations.end());
  const auto sandbox = TRY(Sandbox::start(*isolation, configuration));
  TRY(equip(*sandbox, words));
  for (pollfd news{.fd = sandbox->fd(), .events = POLLIN};; poll(&news, 1, -1)) {
    while (const auto event = TRY(sandbox->next_event())) {
      if (const auto* line = std::get_if<control::LogLine>(&*event)) std::puts(line->text.c_str());
    }
  }
}

}  // namespace
}  // namespace cordon::test

int main(int argc, char** argv) {
  using namespace cordon;
  const std::string_view role = argv[0];
  if (role == sandbox::kSentryRole) test::stand_in(sandbox::kSentryFilter);
  if (role == sandbox::kKvmSentryRole) test::stand_in(sandbox::kKvmSentryFilter);
  if (role == sandbox::kMonitorRole) test::stand_in(microvm::kMonitorFilter);
  sandbox::run_role_if_asked(argc, argv);
  if (argc < 3) return 2;
  std::puts(test::launch(argv[1], {argv + 2, argv + argc}).error().message.c_str());
}
