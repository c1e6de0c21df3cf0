#include "tools/cordon/relay/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/host_io.h"

namespace cordon::relay {
namespace {

using Kind = control::Stream::Kind;

std::string stream_name(size_t fd) {
  if (fd > STDERR_FILENO) return fmt::format("descriptor {}", fd);
  return fd == 0 ? "stdin" : fd == 1 ? "stdout" : "stderr";
}

uint32_t access_mode(int fd) { return static_cast<uint32_t>(fcntl(fd, F_GETFL)) & O_ACCMODE; }

bool same_file(int first, int second) {
  const auto a = host::status(first);
  const auto b = host::status(second);
  return a.ok() && b.ok() && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool hung_up(int fd) { return (host::poll_now(fd, POLLIN).value_or(0) & POLLHUP) != 0; }

// The same for /dev/tty as for the terminal that it stands for.
std::optional<unsigned> terminal_device(int fd) {
  unsigned device = 0;
  if (isatty(fd) == 0 || ioctl(fd, TIOCGDEV, &device) != 0) return std::nullopt;
  return device;
}

}  // namespace

std::bitset<3> plug_closed_streams() {
  std::bitset<3> closed;
  for (size_t fd = 0; fd < closed.size(); ++fd) {
    closed[fd] = fcntl(static_cast<int>(fd), F_GETFD) < 0;
    if (closed[fd]) open("/dev/null", O_RDWR);
  }
  return closed;
}

Outcome<Streams> Streams::connect(std::bitset<3> closed, size_t extra) {
  Streams result;
  auto& streams = result.guest_side_.streams;
  streams.resize(closed.size() + extra);
  result.pumps_.resize(streams.size());
  for (size_t fd = 0; fd < streams.size(); ++fd) {
    if (fd < closed.size() && closed[fd]) {
      streams[fd].kind = Kind::kClosed;
    } else if (fd == 2 && streams[1].kind == Kind::kHostPipe && same_file(1, 2) &&
               access_mode(1) == access_mode(2)) {
      streams[2] = streams[1];  // Two relays would not keep the order of their writes.
    } else {
      streams[fd] = TRY(result.connect_one(static_cast<int>(fd))
                            .context(fmt::format("cannot pass on {}", stream_name(fd))));
    }
  }
  if (result.terminal_device_) TRY(result.connect_terminal().context("cannot relay the terminal"));
  return result;
}

Result<Streams::Stream> Streams::connect_one(int fd) {
  const struct stat status = TRY(host::status(fd));
  const uint32_t access = access_mode(fd);
  if (S_ISDIR(status.st_mode)) return Errno{EISDIR};
  if ((fcntl(fd, F_GETFL) & O_PATH) != 0) return Errno{EBADF};
  if (S_ISREG(status.st_mode)) return Stream{Kind::kHostFile, fd, access};
  if (S_ISFIFO(status.st_mode)) return connect_pipe(fd, access);
  if (S_ISCHR(status.st_mode)) {
    if (status.st_rdev == makedev(1, 3)) return Stream{.kind = Kind::kNull, .access = access};
  }
  // Nothing says which way such a one leads, and a listening socket cannot be relayed at all.
  if (fd > STDERR_FILENO) return Errno{EOPNOTSUPP};
  if (S_ISCHR(status.st_mode)) {
    const auto device = terminal_device(fd);
    if (!terminal_device_) terminal_device_ = device;
    if (device && device == terminal_device_)
      return Stream{.kind = Kind::kTerminal, .access = access};
  }
  return connect_relay(fd);
}

// Opening a pipe anew gives a description with flags of its own. The guest then reads the pipe
// itself, and what it leaves stays for the next reader.
Result<Streams::Stream> Streams::connect_pipe(int fd, uint32_t access) {
  const std::string path = fmt::format("/proc/self/fd/{}", fd);
  UniqueFd fresh(open(path.c_str(), static_cast<int>(access) | O_NONBLOCK | O_CLOEXEC));
  // A FIFO that is opened after its last writer has left never polls as ended.
  if (!fresh.valid() || (hung_up(fd) && !hung_up(fresh.get()))) return connect_relay(fd);
  return lend(std::move(fresh));
}

Result<Streams::Stream> Streams::connect_relay(int fd) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return Errno::last();
  UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  UniqueFd outside = TRY(duplicate(fd));
  Pump& pump = pumps_[static_cast<size_t>(fd)];
  if (fd == STDIN_FILENO || (fd > STDERR_FILENO && access_mode(fd) == O_RDONLY)) {
    pump = Pump(std::move(outside), std::move(writer));
    return lend(std::move(reader));
  }
  pump = Pump(std::move(reader), std::move(outside));
  return lend(std::move(writer));
}

Streams::Stream Streams::lend(UniqueFd pipe) {
  const int fd = lent_.emplace_back(std::move(pipe)).get();
  return {Kind::kHostPipe, fd, access_mode(fd)};
}

Result<void> Streams::connect_terminal() {
  int input = -1;
  int output = -1;
  for (int fd = STDIN_FILENO; const Stream& stream : guest_side_.streams) {
    if (stream.kind == Kind::kTerminal && stream.access != O_WRONLY) input = fd;
    if (stream.kind == Kind::kTerminal && stream.access != O_RDONLY) output = fd;
    ++fd;
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return Errno::last();
  }
  guest_side_.terminal_socket = lent_.emplace_back(ends[0]).get();
  terminal_ = TRY(Terminal::open(input, output, UniqueFd(ends[1])));
  guest_side_.terminal = terminal_->description();
  return {};
}

void Streams::hand_over() {
  lent_.clear();
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
  for (size_t fd = STDERR_FILENO + 1; fd < pumps_.size(); ++fd) close(static_cast<int>(fd));
}

void Streams::relay(std::span<pollfd> others) {
  std::vector<pollfd> all(others.begin(), others.end());
  const auto append = [&](const Pump::Polls& polls) {
    all.insert(all.end(), polls.begin(), polls.end());
  };
  for (const Pump& pump : pumps_) append(pump.polls());
  if (terminal_) {
    const Terminal::Polls polls = terminal_->polls();
    append(polls.screen);
    append(polls.keys);
    all.push_back(polls.activity);
  }
  // If it fails, nothing is marked ready.
  poll(all.data(), all.size(), -1);

  size_t next = 0;
  const auto take = [&] { return Pump::Polls{all[next++], all[next++]}; };
  for (pollfd& other : others) other = all[next++];
  for (Pump& pump : pumps_) pump.advance(take());
  if (terminal_) terminal_->advance({take(), take(), all.back()});
}

void Streams::close_input() {
  for (size_t fd = 0; fd < pumps_.size(); ++fd) {
    if (fd == STDIN_FILENO || guest_side_.streams[fd].access == O_RDONLY) pumps_[fd].close();
  }
  if (terminal_) terminal_->close_keys();
}

void Streams::flush() {
  for (Pump& pump : pumps_) pump.flush();
  if (terminal_) terminal_->flush();
}

bool Streams::has_output() const {
  return std::any_of(pumps_.begin() + STDOUT_FILENO, pumps_.end(), std::mem_fn(&Pump::is_open)) ||
         (terminal_ && terminal_->has_output());
}

Outcome<void> Streams::check_output() const {
  for (size_t fd = STDOUT_FILENO; fd < pumps_.size(); ++fd) {
    if (const auto error = pumps_[fd].write_error()) {
      return failure(fmt::format("cannot write the command's {}", stream_name(fd)), *error);
    }
  }
  return {};
}

}  // namespace cordon::relay
