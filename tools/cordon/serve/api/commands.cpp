// cordon serve and cordon keys.
#include "tools/cordon/cli/commands.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "platform/base/log.h"
#include "tools/cordon/relay/streams.h"
#include "tools/cordon/serve/api/router.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {
namespace {

using serve::Key;

constexpr Duration kDrainTime = Duration::seconds(10);
constexpr const char* kFirstKey = "default";

void prepare_process() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the roles could not be waited for.
  // With an arena for each of many threads, memory that one frees is of no use to the next.
  mallopt(M_ARENA_MAX, 2);
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

Outcome<std::string> variables_for(net::TransportAddress address, serve::Keys& keys) {
  std::vector<Key> all = TRY(keys.list());
  if (all.empty()) all.push_back(TRY(keys.add(kFirstKey, std::nullopt)));
  if (address.ip.is_any()) address.ip = address.ip.is_v4() ? net::kLoopback4 : net::kLoopback6;
  const auto key = std::ranges::find(all, kFirstKey, &Key::name);
  return fmt::format("export E2B_API_URL=http://{0}\nexport E2B_SANDBOX_URL=http://{0}\n{1}\n",
                     address.text(),
                     key != all.end() ? "export E2B_API_KEY=" + shell_quoted(key->secret)
                                      : "# For E2B_API_KEY, see: cordon keys show NAME");
}

std::string table_of(const std::vector<Key>& keys) {
  std::string text = fmt::format("{:24} MAX-SANDBOXES\n", "NAME");
  for (const Key& key : keys)
    text += fmt::format("{:24} {}\n", key.name,
                        key.max_sandboxes ? std::to_string(*key.max_sandboxes) : "-");
  return text;
}

}  // namespace

Outcome<int> run(const ServeCommand& command) {
  relay::plug_closed_streams();
  prepare_process();
  const auto fleet = TRY(serve::Fleet::open(command));
  // It outlives the server, whose threads use it.
  std::optional<serve::Router> router;
  const auto server = TRY(serve::HttpServer::listen(command.address));
  const net::TransportAddress address{command.address.ip, server->port()};
  router.emplace(
      *fleet, command.domain.empty() ? fmt::format("localhost:{}", address.port) : command.domain);

  if (!address.ip.is_loopback())
    log_line("keys and files cross the network in the clear, unless a TLS proxy is in front");
  TRY(run(PrintCommand{TRY(variables_for(address, fleet->keys()))}));
  server->run(*router, kDrainTime);
  fleet->close();
  return 0;
}

Outcome<int> run(const KeysCommand& command) {
  const auto keys = TRY(serve::Keys::open(command.state_directory));
  switch (command.verb) {
    case KeysCommand::Verb::kList: return run(PrintCommand{table_of(TRY(keys->list()))});
    case KeysCommand::Verb::kAdd:
      return run(PrintCommand{TRY(keys->add(command.name, command.max_sandboxes)).secret + "\n"});
    case KeysCommand::Verb::kShow:
      return run(PrintCommand{printable(TRY(keys->read(command.name)).secret) + "\n"});
    case KeysCommand::Verb::kRevoke: break;
  }
  TRY(keys->revoke(command.name));
  return 0;
}

}  // namespace cordon::cli
