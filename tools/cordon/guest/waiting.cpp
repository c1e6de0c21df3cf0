#include "tools/cordon/guest/waiting.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"

namespace cordon::guest {
namespace {

Problem shortage() {
  return {Status::kUnavailable,
          failure("cannot get a descriptor from the host", Errno::last()).message};
}

}  // namespace

Deadline after(Duration time) {
  const Deadline now = std::chrono::steady_clock::now();
  const std::chrono::nanoseconds length(time.in_nanoseconds());
  return length >= kNever - now ? kNever : now + length;
}

bool await(std::span<pollfd> polls, Deadline deadline) {
  for (;;) {
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - after({})).count();
    const int ready =
        poll(polls.data(), polls.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));
    if (ready > 0) return true;
    if (has_passed(deadline)) return false;
  }
}

Answer<Bell> Bell::create() {
  UniqueFd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd.valid()) return shortage();
  return Bell(std::move(fd));
}

void Bell::ring() const { eventfd_write(fd_.get(), 1); }

void Bell::silence() const {
  eventfd_t count = 0;
  eventfd_read(fd_.get(), &count);
}

Answer<Pipe> Pipe::create() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return shortage();
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

Answer<Pipe> Pipe::create_two_way() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return shortage();
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

std::string Pipe::take() {
  if (!reader.valid()) return "";
  std::string bytes(std::clamp<size_t>(host::bytes_waiting(reader.get()).value_or(0), 1, 64 * kKiB),
                    '\0');
  const Result<size_t> size = host::read(reader.get(), std::as_writable_bytes(std::span(bytes)));
  if (size.value_or(0) == 0 && !size.failed_with(EAGAIN)) reader.reset();
  bytes.resize(size.value_or(0));
  return bytes;
}

Result<void> write_patiently(int fd, std::string_view bytes, Duration patience) {
  while (!bytes.empty()) {
    Result<size_t> size = host::write(fd, text_bytes(bytes));
    if (!size.failed_with(EAGAIN)) {
      bytes.remove_prefix(TRY(size));
    } else if (!await(writable(fd), after(patience))) {
      return Errno{ETIMEDOUT};
    }
  }
  return {};
}

Answer<std::thread> start_thread(std::function<void()> work) try {
  return std::thread([work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& error) {
      log_line(error.what());
    }
  });
} catch (const std::system_error& error) {
  return Problem{Status::kUnavailable, std::string("cannot start a thread: ") + error.what()};
}

}  // namespace cordon::guest
