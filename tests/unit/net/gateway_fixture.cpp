#include "tests/unit/net/gateway_fixture.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "netstack/gateway/server/role.h"
#include "platform/base/host_io.h"
#include "tools/cordon/sandbox/published_port.h"

namespace cordon::gateway::test {
namespace {

constexpr int kPatienceSeconds = 20;
constexpr int kWhileMilliseconds = 100;
constexpr size_t kFillPiece = 50'000;
// Far more than any host's buffers hold.
constexpr size_t kMaxFill = 64 << 20;

bool becomes(int fd, int16_t events, int milliseconds = 1000 * kPatienceSeconds) {
  pollfd request{.fd = fd, .events = events};
  return poll(&request, 1, milliseconds) == 1;
}

// An exception ends the test, even from deep in a helper.
void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string(what) + ": " + Errno::last().text());
}

union RawAddress {
  explicit RawAddress(const TransportAddress& address = {}) : v6{AF_INET6, htons(address.port)} {
    if (address.ip.is_v4()) v4.sin_family = AF_INET;
    const Bytes bytes = address.ip.bytes();
    std::memcpy(address.ip.is_v4() ? static_cast<void*>(&v4.sin_addr) : &v6.sin6_addr, bytes.data(),
                bytes.size());
  }

  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

Peer peer_for(Protocol protocol, const RawAddress& address) {
  const int type = protocol == Protocol::kTcp ? SOCK_STREAM : SOCK_DGRAM;
  return Peer(socket(address.any.sa_family, type, 0));
}

std::string pattern_at(size_t offset, size_t size) {
  static const std::string kCycle = [] {
    std::string cycle(100'003, 0);
    uint32_t state = 1;
    for (char& byte : cycle) byte = static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
    return cycle;
  }();
  std::string bytes;
  while (bytes.size() < size) {
    bytes.append(kCycle, (offset + bytes.size()) % kCycle.size(), size - bytes.size());
  }
  return bytes;
}

std::string fill_with(int fd, FunctionRef<size_t(std::string_view)> send) {
  size_t size = 0;
  while (becomes(fd, POLLOUT, kWhileMilliseconds)) {
    size += send(pattern_at(size, kFillPiece));
    require(size < kMaxFill, "there is no back-pressure");
  }
  return pattern(size);
}

bool enter_own_network() {
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  if (unshare(CLONE_NEWNET) != 0) {
    const std::string user = "0 " + std::to_string(geteuid()) + " 1";
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user;
    std::ofstream("/proc/self/gid_map") << group;
  }
  const UniqueFd control(socket(AF_INET, SOCK_DGRAM, 0));
  ifreq up{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  // On loopback, an address brings its whole class C with it.
  ifreq alias{.ifr_ifrn = {"lo:1"}, .ifr_ifru = {RawAddress({ip("192.0.2.1")}).any}};
  return ioctl(control.get(), SIOCSIFFLAGS, &up) == 0 &&
         ioctl(control.get(), SIOCSIFADDR, &alias) == 0;
}

std::string status_line(pid_t pid, std::string_view name) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(name)) {
  }
  return line;
}

UniqueFd file_of(std::string_view text) {
  UniqueFd file = host::create_memory_file(0).take();
  require(host::write(file.get(), text_bytes(text)).ok(), "write");
  return file;
}

void close_all_but(const std::set<int>& kept) {
  unsigned first = STDERR_FILENO + 1;
  for (const int fd : kept) {
    close_range(first, fd - 1, 0);
    first = fd + 1;
  }
  close_range(first, ~0U, 0);
}

void leave_descriptors(size_t count) {
  constexpr rlimit kLimit{256, 256};
  setrlimit(RLIMIT_NOFILE, &kLimit);
  std::vector<UniqueFd> left;
  while (left.size() < count) left.emplace_back(dup(STDERR_FILENO));
  while (dup(STDERR_FILENO) >= 0) {
  }
}

}  // namespace

net::IpAddress ip(std::string_view text) { return net::IpAddress::parse(text).value(); }

std::string pattern(size_t size) { return pattern_at(0, size); }

std::string dns_query(std::string_view name, uint8_t type) {
  std::string query{0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0};
  while (!name.empty()) {
    const std::string_view label = name.substr(0, name.find('.'));
    query += static_cast<char>(label.size());
    query += label;
    name.remove_prefix(std::min(name.size(), label.size() + 1));
  }
  return query + std::string{0, 0, static_cast<char>(type), 0, 1};
}

void in_own_network(FunctionRef<void()> body) {
  constexpr int kNoNetwork = 77;
  fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    if (!enter_own_network()) _exit(kNoNetwork);
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : testing::Test::IsSkipped() ? kNoNetwork : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WEXITSTATUS(status) == kNoNetwork) GTEST_SKIP() << "this host allows no such network";
  EXPECT_EQ(status, 0);
}

std::ostream& operator<<(std::ostream& out, const Stream& stream) {
  return out << stream.data.size() << " bytes, "
             << testing::PrintToString(stream.data.substr(0, 60))
             << (stream.is_reset ? ", reset" : ", ended");
}

// ---- Peer

Peer::Peer(int fd) : fd_(fd) {
  const timeval patience{kPatienceSeconds};
  require(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
              setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0,
          "no socket");
}

Peer Peer::bound(Protocol protocol, const TransportAddress& address) {
  const RawAddress raw(address);
  Peer peer = peer_for(protocol, raw);
  require(bind(peer.fd(), &raw.any, sizeof raw) == 0, "bind");
  require(protocol != Protocol::kTcp || listen(peer.fd(), SOMAXCONN) == 0, "listen");
  return peer;
}

Peer Peer::published(Protocol protocol, const net::IpAddress& host) {
  return Peer(sandbox::open_host_port({protocol, {host}}).take().release());
}

Peer Peer::connected(Protocol protocol, const TransportAddress& address) {
  const RawAddress raw(address);
  Peer peer = peer_for(protocol, raw);
  require(::connect(peer.fd(), &raw.any, sizeof raw) == 0, "connect");
  return peer;
}

TransportAddress Peer::address() const {
  RawAddress raw;
  socklen_t size = sizeof raw;
  require(getsockname(fd(), &raw.any, &size) == 0, "getsockname");
  const Bytes bytes =
      raw.any.sa_family == AF_INET ? bytes_of(raw.v4.sin_addr) : bytes_of(raw.v6.sin6_addr.s6_addr);
  return {*net::IpAddress::from_bytes(bytes), ntohs(raw.v4.sin_port)};
}

bool Peer::is_readable() const { return becomes(fd(), POLLIN, 0); }

Peer Peer::accept() const { return Peer(::accept(fd(), nullptr, nullptr)); }

void Peer::write(std::string_view data) const {
  require(send(fd(), data.data(), data.size(), MSG_NOSIGNAL) == std::ssize(data), "send");
}

std::string Peer::fill() const {
  return fill_with(fd(), [this](std::string_view piece) {
    const ssize_t size = send(fd(), piece.data(), piece.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    require(size > 0, "send");
    return static_cast<size_t>(size);
  });
}

std::string Peer::read(size_t size) const {
  std::string data(size, 0);
  require(recv(fd(), data.data(), size, MSG_WAITALL) == std::ssize(data), "recv");
  return data;
}

std::string Peer::read_header() const {
  std::string header;
  while (!header.ends_with("\r\n\r\n")) header += read(1);
  return header;
}

Stream Peer::read_all() const {
  Stream stream;
  std::string piece(kMaxFrameBody, 0);
  ssize_t size = 0;
  while ((size = recv(fd(), piece.data(), piece.size(), 0)) > 0) stream.data.append(piece, 0, size);
  require(size == 0 || errno == ECONNRESET, "recv");
  stream.is_reset = size != 0;
  return stream;
}

std::string Peer::take_datagram() const {
  std::string data(kMaxFrameBody, 0);
  RawAddress from;
  socklen_t from_size = sizeof from;
  const ssize_t size = recvfrom(fd(), data.data(), data.size(), 0, &from.any, &from_size);
  require(size >= 0 && ::connect(fd(), &from.any, from_size) == 0, "recvfrom");
  return data.substr(0, size);
}

void Peer::end_stream() const { require(shutdown(fd(), SHUT_WR) == 0, "shutdown"); }

void Peer::reset() {
  const linger at_once{1, 0};
  require(setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0, "SO_LINGER");
  fd_.reset();
}

// ---- GuestEnd

void GuestEnd::send(Frame frame, std::string_view body) const {
  require(becomes(socket_.fd(), POLLOUT) && socket_.send(frame, text_bytes(body)).ok(), "send");
}

std::string GuestEnd::fill() const {
  return fill_with(socket_.fd(), [this](std::string_view piece) {
    write(piece);
    return piece.size();
  });
}

std::optional<std::pair<Frame, std::string>> GuestEnd::receive() const {
  static std::array<std::byte, kMaxFrameBody> buffer;
  require(becomes(socket_.fd(), POLLIN), "no frame came");
  const auto packet = socket_.receive(buffer);
  if (packet.failed_with(EPIPE)) return std::nullopt;
  return std::pair(packet->frame, std::string(as_text(packet->body)));
}

std::string GuestEnd::take_datagram() const {
  const auto packet = receive();
  require(packet && packet->first == Frame::kData, "no data came");
  return packet->second;
}

std::string GuestEnd::read(size_t size) const {
  std::string data;
  while (data.size() < size) data += take_datagram();
  return data;
}

Stream GuestEnd::read_all() const {
  Stream stream;
  auto packet = receive();
  for (; packet && packet->first == Frame::kData; packet = receive()) stream.data += packet->second;
  stream.is_reset = !packet || packet->first != Frame::kEnd;
  return stream;
}

// ---- GatewayTest

TransportAddress GatewayTest::publish(Protocol protocol, const net::IpAddress& host,
                                      uint16_t port) {
  const Peer socket = Peer::published(protocol, host);
  ports_.emplace_back(dup(socket.fd()));
  return config_.publications.emplace_back(Publication{protocol, socket.address(), port}).host;
}

void GatewayTest::start() {
  if (config_.policy.is_closed()) allow("127.0.0.1");
  auto [near, far] = Channel::create_pair().take();
  auto [sentry, gateway] = PacketSocket::create_pair().take();
  auto [waiting, started] = PacketSocket::create_pair().take();
  auto [binder, asker] = PacketSocket::create_pair().take();
  pid_ = fork();
  if (pid_ == 0) {
    be_gateway(std::move(far),
               {.control = std::move(gateway),
                .ports = std::move(ports_),
                .limits = limits_,
                .binder = std::move(asker)},
               std::move(started));
  }
  ports_.clear();
  started.reset();
  launcher_ = std::move(near);
  control_ = PacketSocket(std::move(sentry));
  binder_ = PacketSocket(std::move(binder));
  require(becomes(waiting.get(), POLLIN), "the gateway did not start");
}

void GatewayTest::be_gateway(Channel launcher, Server::Resources resources, UniqueFd started) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::set kept{launcher.fd(), resources.control.get(), resources.binder.get(), started.get()};
  for (const UniqueFd& port : resources.ports) kept.insert(port.get());
  close_all_but(kept);

  // The nameserver is a socket of the gateway's own, which never answers.
  const Peer nameserver = Peer::bound(Protocol::kUdp);
  const UniqueFd hosts = file_of(hosts_);
  const UniqueFd resolv_conf = file_of("nameserver 127.0.0.1\n");
  resources.files = {"/proc/self/fd/" + std::to_string(hosts.get()),
                     "/proc/self/fd/" + std::to_string(resolv_conf.get()),
                     nameserver.address().port};
  const auto server = Server::create(config_, launcher, std::move(resources)).take();
  started.reset();
  if (spare_descriptors_) leave_descriptors(*spare_descriptors_);
#ifndef CORDON_SANITIZED  // Its runtime makes calls of its own.
  kFilter.install().take();
#endif
  _exit(server->serve().ok() ? 0 : 1);
}

void GatewayTest::stop() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  const int status = wait_for_exit();
  EXPECT_TRUE(status == SIGKILL || status == 0) << "the gateway had died, with status " << status;
}

int GatewayTest::wait_for_exit() {
  const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  require(becomes(process.get(), POLLIN), "the gateway did not exit");
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

bool GatewayTest::falls_idle() const {
  for (int tries = 0; tries < kPatienceSeconds; ++tries) {
    const std::string before = status_line(pid_, "voluntary_ctxt_switches");
    const bool was_asleep = status_line(pid_, "State").ends_with("(sleeping)");
    poll(nullptr, 0, 3 * kWhileMilliseconds);
    if (was_asleep && status_line(pid_, "State").ends_with("(sleeping)") &&
        status_line(pid_, "voluntary_ctxt_switches") == before) {
      return true;
    }
  }
  return false;
}

size_t GatewayTest::descriptor_count() const {
  return std::ranges::distance(
      std::filesystem::directory_iterator("/proc/" + std::to_string(pid_) + "/fd"));
}

void GatewayTest::request(const Request& request) {
  require(becomes(control_.fd(), POLLOUT) && control_.send_message(request).ok(), "request");
}

PacketSocket::Message<Notice> GatewayTest::notice() {
  require(becomes(control_.fd(), POLLIN), "no notice came");
  auto message = control_.receive_message<Notice>();
  require(message.ok(), "the gateway has gone");
  return message.take();
}

Result<GuestEnd> GatewayTest::try_open(Protocol protocol, const TransportAddress& destination) {
  const FlowId id{++last_id_};
  request(Open{id, protocol, destination});
  auto [body, fd] = notice();
  if (const auto* failed = std::get_if<Failed>(&body)) {
    EXPECT_EQ(failed->id, id);
    return Errno{failed->error};
  }
  EXPECT_EQ(std::get<Opened>(body).id, id);
  return GuestEnd(std::move(fd));
}

GuestEnd GatewayTest::open(Protocol protocol, const TransportAddress& destination) {
  Result<GuestEnd> flow = try_open(protocol, destination);
  if (!flow.ok()) throw std::runtime_error("the Open failed: " + flow.error().text());
  return flow.take();
}

std::pair<GuestEnd, Peer> GatewayTest::connect(const Peer& listener) {
  GuestEnd guest = open(Protocol::kTcp, listener.address());
  return {std::move(guest), listener.accept()};
}

std::pair<Arrived, GuestEnd> GatewayTest::arrival() {
  auto [body, fd] = notice();
  return {std::get<Arrived>(body), GuestEnd(std::move(fd))};
}

net::IpAddress GatewayTest::look_up(std::string_view name) {
  const GuestEnd flow = open(Protocol::kUdp, kResolver);
  flow.write(dns_query(name));
  const std::string answer = flow.take_datagram();
  require(answer.at(7) != 0, "the answer holds no address");
  return *net::IpAddress::from_bytes(text_bytes(answer).last(4));
}

std::vector<Report> GatewayTest::reports() {
  std::vector<Report> all;
  while (becomes(launcher_.fd(), POLLIN, 0)) {
    const auto message = launcher_.receive();
    if (!message.ok()) break;
    all.push_back(wire::decode<Report>(message->bytes).take());
  }
  return all;
}

Refusal GatewayTest::only_refusal() {
  const std::vector<Report> all = reports();
  EXPECT_EQ(all.size(), 1U);
  return std::get<Refusal>(all.at(0));
}

std::string GatewayTest::only_trouble() {
  const std::vector<Report> all = reports();
  EXPECT_EQ(all.size(), 1U);
  return std::get<Trouble>(all.at(0)).text;
}

}  // namespace cordon::gateway::test
