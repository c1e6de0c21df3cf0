// The network's measurements. Each but `serve` runs inside the sandbox, and stops at the first call
// that misbehaves.
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "platform/base/arithmetic.h"
#include "platform/base/check.h"
#include "tools/bench/timing.h"

namespace cordon::bench {
namespace {

constexpr const char* kUsage = R"(usage:
  tcp tcp|stream MILLISECONDS               the microseconds that each operation took, on loopback
  tcp crowd|turns MILLISECONDS COUNT        the same, for round trips with COUNT connections open
  tcp connect COUNT                         the same, for connecting and closing COUNT times
  tcp upload|download MEBIBYTES ADDRESS     Gbit/s to or from the server
  tcp idle SECONDS ADDRESS                  holds a listener and connections, and does nothing
  tcp serve ADDRESS COMMAND...              leaves a server for one client, and becomes COMMAND
)";

constexpr uint16_t kPort = 5001;
constexpr size_t kBlock = 64 * kKiB;
using Block = std::array<char, kBlock>;

template <class T>
T must(T result, const char* what) {
  if (result < 0) err(1, "%s", what);
  return result;
}

class Address {
 public:
  explicit Address(const char* host) { CHECK(inet_pton(AF_INET, host, &raw_.sin_addr) == 1); }

  [[nodiscard]] int listen() const {
    const int fd = open_socket();
    must(bind(fd, generic(), sizeof raw_), "bind");
    must(::listen(fd, SOMAXCONN), "listen");
    return fd;
  }

  [[nodiscard]] int dial() const {
    const int fd = open_socket();
    if (connect(fd, generic(), sizeof raw_) == 0) return fd;
    err(1, errno == EADDRNOTAVAIL ? "the ports have run out" : "connect");
  }

 private:
  static int open_socket() {
    return must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  }
  [[nodiscard]] const sockaddr* generic() const { return reinterpret_cast<const sockaddr*>(&raw_); }

  sockaddr_in raw_{AF_INET, htons(kPort)};
};

const Address kLoopback("127.0.0.1");

int answer(int listener) { return must(accept(listener, nullptr, nullptr), "accept"); }

int without_delay(int fd) {
  const int on = 1;
  must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
  return fd;
}

template <class T>
void put(int fd, const T& value) {
  CHECK(must(write(fd, &value, sizeof value), "write") == sizeof value);
}

template <class T>
T get(int fd) {
  T value{};
  CHECK(must(recv(fd, &value, sizeof value, MSG_WAITALL), "recv") == sizeof value);
  return value;
}

void pour(int fd, uint64_t size) {
  const Block block{};
  for (uint64_t done = 0; done < size; done += kBlock) put(fd, block);
}

// Reads to the end, and gives the count.
uint64_t drain(int fd) {
  Block block{};
  for (uint64_t total = 0;;) {
    const ssize_t size = must(read(fd, block.data(), kBlock), "read");
    if (size == 0) return total;
    total += static_cast<uint64_t>(size);
  }
}

// Tells a peer that drains to stop, and checks what it has counted.
void finish(int fd, uint64_t sent) {
  must(shutdown(fd, SHUT_WR), "shutdown");
  CHECK(get<uint64_t>(fd) == sent);
}

// The child ends with its parent, so that a failure leaves nothing waiting.
template <class F>
pid_t start_server(const Address& address, F serve) {
  const int listener = address.listen();
  const pid_t child = must(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    serve(listener);
    _exit(0);
  }
  close(listener);
  return child;
}

void allow_descriptors(size_t count) {
  rlimit limit{};
  must(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  if (limit.rlim_cur >= count) return;
  limit.rlim_cur = count;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) errx(1, "this needs `ulimit -Hn` of %zu", count);
}

// Opens that many connections, and sends a byte there and back on each of the first `used` in turn.
// The server knows the order, so the calls are the same whatever the numbers.
double time_round_trips(double duration, size_t open, size_t used) {
  allow_descriptors(open + 16);
  std::vector<int> fds(open);
  const pid_t server = start_server(kLoopback, [&](int listener) {
    for (int& fd : fds) put(fd = without_delay(answer(listener)), '+');
    char byte = 0;
    for (size_t turn = 0; must(read(fds[turn], &byte, 1), "read") == 1; turn = (turn + 1) % used) {
      put(fds[turn], byte);
    }
  });
  for (int& fd : fds) CHECK(get<char>(fd = without_delay(kLoopback.dial())) == '+');

  size_t turn = 0;
  const double each = time_each(duration, [&] {
    char byte = 0;
    CHECK(write(fds[turn], &byte, 1) == 1 && read(fds[turn], &byte, 1) == 1);
    turn = (turn + 1) % used;
  });
  close(fds[turn]);
  reap(server);
  return each;
}

double time_stream(double duration) {
  const pid_t server = start_server(kLoopback, [](int listener) {
    const int fd = answer(listener);
    put(fd, drain(fd));
  });
  const int fd = kLoopback.dial();
  const Block block{};
  uint64_t sent = 0;
  const double each = time_each(duration, [&] {
    put(fd, block);
    sent += kBlock;
  });
  finish(fd, sent);
  reap(server);
  return each;
}

// The client closes first, which is what leaves its port in TIME_WAIT.
double time_connections(uint64_t count) {
  const int listener = kLoopback.listen();
  const double start = microseconds_now();
  for (uint64_t done = 0; done < count; ++done) {
    const int client = kLoopback.dial();
    const int server = answer(listener);
    char byte = 0;
    CHECK(close(client) == 0 && read(server, &byte, 1) == 0 && close(server) == 0);
  }
  return (microseconds_now() - start) / static_cast<double>(count);
}

// The server's client names a number of bytes. It gets those, or if it asks for none, a count of
// what it goes on to send.
void serve(int listener) {
  const int fd = answer(listener);
  const auto wanted = get<uint64_t>(fd);
  if (wanted > 0) return pour(fd, wanted);
  put(fd, drain(fd));
}

int start_upload(const Address& server) {
  const int fd = server.dial();
  put(fd, uint64_t{0});
  return fd;
}

void upload(const Address& server, uint64_t size) {
  const int fd = start_upload(server);
  pour(fd, size);
  finish(fd, size);
}

void download(const Address& server, uint64_t size) {
  const int fd = server.dial();
  put(fd, size);
  CHECK(drain(fd) == size);
}

template <class F>
double gigabits_per_second(F transfer, const Address& server, uint64_t size) {
  const double start = microseconds_now();
  transfer(server, size);
  return static_cast<double>(size) * 8 / 1e3 / (microseconds_now() - start);
}

// Both connections must still work afterwards, or their silence would prove nothing.
void idle(const Address& server, int seconds) {
  const int outward = start_upload(server);
  const int listener = kLoopback.listen();
  const int near = kLoopback.dial();
  const int far = answer(listener);
  std::puts("idle");
  std::fflush(stdout);
  std::array<pollfd, 3> watched{{{outward, POLLIN}, {listener, POLLIN}, {far, POLLIN}}};
  CHECK(poll(watched.data(), watched.size(), seconds * 1000) == 0);
  put(near, '+');
  CHECK(get<char>(far) == '+');
  finish(outward, 0);
}

int print(double figure) { return std::printf("%f\n", figure) > 0 ? 0 : 1; }

uint64_t number(const char* text) {
  const uint64_t value = std::strtoull(text, nullptr, 10);
  if (value == 0) errx(2, "'%s' is not a number from 1 up", text);
  return value;
}

double microseconds(const char* milliseconds) {
  return static_cast<double>(number(milliseconds)) * 1e3;
}

int obey(std::span<char*> words) {
  const std::string_view name = words.size() > 1 ? words[1] : "";
  if (name == "serve" && words.size() > 3) {
    start_server(Address(words[2]), serve);
    must(execvp(words[3], &words[3]), words[3]);
  }
  if (words.size() == 3) {
    if (name == "tcp") return print(time_round_trips(microseconds(words[2]), 1, 1));
    if (name == "stream") return print(time_stream(microseconds(words[2])));
    if (name == "connect") return print(time_connections(number(words[2])));
  }
  if (words.size() == 4 && (name == "crowd" || name == "turns")) {
    const double duration = microseconds(words[2]);
    const size_t count = number(words[3]);
    return print(name == "crowd" ? time_round_trips(duration, count + 1, 1)
                                 : time_round_trips(duration, count, count));
  }
  if (words.size() == 4 && (name == "upload" || name == "download")) {
    const auto transfer = name == "upload" ? upload : download;
    return print(gigabits_per_second(transfer, Address(words[3]), number(words[2]) * kMiB));
  }
  if (words.size() == 4 && name == "idle") {
    idle(Address(words[3]), static_cast<int>(number(words[2])));
    return 0;
  }
  std::fputs(kUsage, stderr);
  return 2;
}

}  // namespace
}  // namespace cordon::bench

int main(int count, char** values) {
  return cordon::bench::obey({values, static_cast<size_t>(count)});
}
