#include "tools/cordon/cli/capture.h"

#include <signal.h>
#include <sys/socket.h>

#include <chrono>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/cli/quantities.h"

namespace cordon::cli {
namespace {

constexpr uint64_t kDefaultLimit = kGiB;

Duration real_time() {
  const std::chrono::nanoseconds time = std::chrono::system_clock::now().time_since_epoch();
  return Duration::nanoseconds(time.count());
}

}  // namespace

Outcome<std::unique_ptr<Capture>> Capture::start(const std::string& path,
                                                 std::optional<uint64_t> disk_limit,
                                                 sandbox::Sandbox& sandbox) {
  if (path.empty()) return std::unique_ptr<Capture>();
  const uint64_t limit = disk_limit.value_or(kDefaultLimit);
  PcapFile file = TRY(PcapFile::create(path, limit));
  auto [near, far] = TRY(Channel::create_pair().context("cannot make a channel for packets"));
  TRY(sandbox.ways_out().attach_capture(far.fd()));
  return std::make_unique<Capture>(path, limit, std::move(file), std::move(near));
}

Capture::Capture(std::string path, uint64_t limit, PcapFile file, Channel channel)
    : path_(std::move(path)), limit_(limit), file_(std::move(file)), channel_(std::move(channel)) {
  // Signals are for the main thread, and a write that fails must raise none.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this] {
    result_ = record();
    // The sentry then stops sending. It may be waiting for room, which only reading makes.
    shutdown(channel_.fd(), SHUT_RDWR);
    while (channel_.receive().ok()) {
    }
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Result<void> Capture::record() {
  for (;;) {
    const Result<Channel::Message> message = channel_.receive();
    if (message.failed_with(EPIPE)) return {};
    if (!message.ok()) return message.error();
    TRY(file_.add(message->bytes, real_time()));
  }
}

// What has been sent can still be read after the shutdown.
void Capture::stop() {
  if (!thread_.joinable()) return;
  shutdown(channel_.fd(), SHUT_RDWR);
  thread_.join();
}

Outcome<int> Capture::finish(Outcome<int> status) {
  stop();
  if (result_.ok()) return status;
  if (result_.failed_with(ERANGE)) {
    log_line(fmt::format("the capture in {} stopped at its limit of {}; --disk SIZE sets that",
                         path_, spell_size(limit_)));
    return status;
  }
  if (!status.ok()) log_line(status.error().message);
  const std::string what = fmt::format("the capture in {} is incomplete", path_);
  if (result_.failed_with(EBADMSG)) return Failure{what + ": the sentry sent what is no packet"};
  if (result_.failed_with(ETIMEDOUT)) return Failure{what + ": its reader stopped reading"};
  return failure(what, result_.error());
}

}  // namespace cordon::cli
