#include "tools/cordon/relay/pump.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

namespace cordon::relay {
namespace {

constexpr size_t kPieceSize = 32 * 1024;

mode_t file_type(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Pump::Pump(UniqueFd source, UniqueFd sink, Filter filter)
    : source_(std::move(source)),
      sink_(std::move(sink)),
      filter_(std::move(filter)),
      source_is_socket_(file_type(source_.get()) == S_IFSOCK),
      sink_type_(file_type(sink_.get())) {}

Pump::Polls Pump::polls(bool reading) const {
  // An idle sink is still watched, for the loss of its reader.
  return {pollfd{.fd = reading && pending_.empty() ? source_.get() : -1, .events = POLLIN},
          pollfd{.fd = sink_.get(), .events = pending_.empty() ? short{0} : short{POLLOUT}}};
}

void Pump::advance(const Polls& polled) {
  if (!is_open()) return;
  if ((polled[1].revents & (POLLERR | POLLHUP | POLLNVAL)) != 0) {
    close();
  } else if (polled[1].revents != 0) {
    empty();
  } else if (polled[0].revents != 0 && pending_.empty()) {
    fill();
  }
}

void Pump::fill() {
  pending_.resize(kPieceSize);
  const ssize_t size = source_is_socket_ ? recv(source(), pending_.data(), kPieceSize, MSG_DONTWAIT)
                                         : read(source(), pending_.data(), kPieceSize);
  if (size == 0 || (size < 0 && !should_retry())) return close();
  pending_.resize(size < 0 ? 0 : static_cast<size_t>(size));
  total_read_ += pending_.size();
  if (filter_ && !pending_.empty()) filter_(pending_);
}

void Pump::empty() {
  // A writable pipe has room for PIPE_BUF bytes, and would block on more.
  const bool may_block = sink_type_ == S_IFIFO && (fcntl(sink_.get(), F_GETFL) & O_NONBLOCK) == 0;
  const size_t size = may_block ? std::min<size_t>(pending_.size(), PIPE_BUF) : pending_.size();
  const ssize_t written = sink_type_ == S_IFSOCK
                              ? send(sink_.get(), pending_.data(), size, MSG_DONTWAIT)
                              : write(sink_.get(), pending_.data(), size);
  if (written >= 0) {
    pending_.erase(0, static_cast<size_t>(written));
  } else if (!should_retry()) {
    if (errno != EPIPE && errno != ECONNRESET) write_error_ = Errno::last();
    close();
  }
}

size_t Pump::backlog() const {
  int size = 0;
  return ioctl(source(), FIONREAD, &size) == 0 ? static_cast<size_t>(size) : 0;
}

void Pump::flush() {
  const uint64_t goal = total_read_ + backlog();
  while (is_open() && (total_read_ < goal || !pending_.empty())) {
    Polls polled = polls();
    if (poll(polled.data(), polled.size(), -1) > 0) advance(polled);
  }
}

void Pump::inject(std::string_view bytes) {
  if (is_open()) pending_ += bytes;
}

void Pump::close() {
  source_.reset();
  sink_.reset();
  pending_.clear();
}

Result<UniqueFd> duplicate(int fd) {
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy.valid()) return Errno::last();
  return copy;
}

}  // namespace cordon::relay
