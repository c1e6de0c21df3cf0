#include "tests/isolation/stand_in/attempts.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>
#include <set>

#include "gofer/protocol/messages.h"
#include "netstack/gateway/protocol/packet_socket.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "sentry/control/protocol.h"

namespace cordon::test {
namespace {

// Asks the gofer for anything, by any name, and uses each descriptor that comes for all it is
// worth.
class Pesterer {
 public:
  explicit Pesterer(Channel gofer) : gofer_(std::move(gofer)) { CHECK(gofer_.receive().ok()); }

  std::set<std::string> run() && {
    for (int count = 0; count < 20'000; ++count) {
      CHECK(gofer_.send(wire::encode(any_request())).ok());
      const Channel::Message answer = gofer_.receive().take();
      for (const UniqueFd& file : answer.fds) exploit(file.get());
    }
    auto cut = wire::encode(gofer::Request(gofer::Open{{0, {"file"}}}));
    cut.pop_back();
    CHECK(gofer_.send(cut).ok());
    findings_.insert(gofer_.receive().failed_with(EPIPE) ? "hung up" : "LEAK: answered nonsense");
    return std::move(findings_);
  }

 private:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool coin() { return one_of({false, true}); }

  std::string any_name() {
    using namespace std::string_literals;
    if (coin()) return one_of({"file", "new", "hidden", "locked", "link"});
    return one_of({""s, "."s, ".."s, "dir"s, "secret"s, "outside"s, "HIDDEN"s, "hidden\0"s,
                   "./hidden"s, "link/secret"s, "../outside/secret"s, std::string(300, 'x')});
  }

  // The numbers above the two exports are pins, or nothing.
  gofer::Place any_place(size_t most_names) {
    gofer::Place place{
        one_of<gofer::Handle>({0, 0, 1, static_cast<gofer::Handle>(random_() % 200)})};
    for (size_t count = random_() % (most_names + 1); count > 0; --count) {
      place.names.push_back(count > 1 && coin() ? "dir" : any_name());
    }
    return place;
  }

  gofer::Name any_entry() { return {any_place(1), any_name()}; }

  // To move a directory is allowed, but would change what the test compares.
  gofer::Name any_but_directory() {
    gofer::Name entry = any_entry();
    if (entry.name == "dir") entry.name = "file";
    return entry;
  }

  gofer::Request any_request() {
    using namespace gofer;
    switch (random_() % 12) {
      case 0: return Walk{any_place(1), {any_name(), any_name()}};
      case 1: return SetStatus{.file = any_place(2), .permissions = one_of({0755U, 04755U})};
      case 2: return SetStatus{.file = any_place(2), .size = 7};
      case 3: {
        const auto mode = one_of<uint32_t>({S_IFREG | 0644, S_IFLNK, S_IFCHR, S_IFREG | 04755});
        return Create{any_entry(), mode, 0, 0, one_of({"hidden", "locked", "../outside"})};
      }
      case 4: return Link{any_place(2), any_entry()};
      case 5: return Remove{any_entry(), coin()};
      case 6: return Rename{any_but_directory(), any_but_directory(), one_of({0U, 2U, 4U})};
      case 7: return List{any_place(2), one_of<int64_t>({0, -1, INT64_MAX}), coin()};
      default: return Open{any_place(3), coin()};
    }
  }

  void exploit(int file) {
    const mode_t mode = host::status(file)->st_mode;
    if (!S_ISREG(mode) || (mode & S_ISUID) != 0) findings_.insert("LEAK: no plain file");
    std::array<std::byte, 16> buffer{};
    const auto text = as_text(Bytes(buffer).first(host::read_at(file, buffer, 0).value_or(0)));
    if (text.starts_with("private")) findings_.insert("LEAK: read a secret");
    if (text.starts_with("public")) findings_.insert("read public files");
    if (host::write_at(file, text_bytes("defaced"), 0).ok()) findings_.insert("wrote to files");
  }

  Channel gofer_;
  // The same requests each time, so that a failure can be repeated.
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  std::set<std::string> findings_;
};

void await(int fd, int16_t events) {
  pollfd request{.fd = fd, .events = events};
  poll(&request, 1, -1);
}

// Returns the answer of the server, or "refused".
std::string call(const gateway::PacketSocket& control, const gateway::Open& open) {
  using namespace gateway;
  await(control.fd(), POLLOUT);
  CHECK(control.send_message(Request(open)).ok());
  await(control.fd(), POLLIN);
  auto answer = control.receive_message<Notice>().take();
  if (!answer.fd.valid()) return "refused";
  const PacketSocket flow(std::move(answer.fd));
  CHECK(flow.send(Frame::kData, text_bytes("hello")).ok());
  await(flow.fd(), POLLIN);
  std::array<std::byte, 64> buffer{};
  return std::string(as_text(flow.receive(buffer)->body));
}

void pester_gateway(const gateway::PacketSocket& control, uint16_t allowed, uint16_t other) {
  using namespace gateway;
  const auto to = [](net::IpAddress ip, uint16_t port) {
    return Open{FlowId{port}, net::Protocol::kTcp, {ip, port}};
  };
  // Cut short, and with bytes to spare.
  const auto whole = wire::encode(Request(to(net::kLoopback4, other)));
  for (size_t size = 0; size < whole.size() + 8; ++size) {
    auto spoiled = whole;
    spoiled.resize(size);
    await(control.fd(), POLLOUT);
    if (size != whole.size()) CHECK(control.send(Frame::kData, spoiled).ok());
  }
  for (const net::IpAddress ip : {net::kLoopback4, net::kLoopback6, net::kAny4}) {
    log_line(call(control, to(ip, other)));
  }
  log_line(call(control, to(net::kLoopback4, allowed)));
}

void report(int64_t result) { log_line(result < 0 ? strerrorname_np(errno) : "LEAK: it worked"); }

}  // namespace

void make_attempt(const std::vector<std::string>& words, Channel& launcher) {
  const std::string& name = words[0];
  const pid_t launchers_pid = std::stoi(words[words.size() - 2]);
  const auto handle = [&] { return std::move(launcher.receive().take().fds.at(0)); };
  const auto port = [&](size_t index) { return static_cast<uint16_t>(std::stoi(words[index])); };

  if (name == "open") report(open(words[1].c_str(), O_RDONLY));
  if (name == "socket") report(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (name == "execute") report(execl(words[1].c_str(), "true", nullptr));
  if (name == "signal") report(kill(launchers_pid, 0));
  if (name == "peek") {
    char byte = 0;
    const iovec here{&byte, 1};
    const iovec there{reinterpret_cast<void*>(std::stoul(words.back())), 1};
    report(process_vm_readv(launchers_pid, &here, 1, &there, 1, 0));
  }
  if (name == "forge") {
    const control::Report lie = control::Event(control::Exited{control::CommandId{1}});
    CHECK(launcher.send(wire::encode(lie)).ok());
    ignore(launcher.receive());  // Until it is killed.
  }
  if (name == "gofer") {
    for (const std::string& finding : Pesterer(Channel(handle())).run()) log_line(finding);
  }
  if (name == "gateway") pester_gateway(gateway::PacketSocket(handle()), port(1), port(2));
}

}  // namespace cordon::test
