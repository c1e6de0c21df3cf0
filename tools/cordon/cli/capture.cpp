#include "tools/cordon/cli/capture.h"

#include <signal.h>
#include <sys/socket.h>

#include <chrono>

namespace cordon::cli {
namespace {

Duration real_time() {
  const std::chrono::nanoseconds time = std::chrono::system_clock::now().time_since_epoch();
  return Duration::nanoseconds(time.count());
}

}  // namespace

Outcome<std::unique_ptr<Capture>> Capture::start(OutputFile* file, sandbox::Sandbox& sandbox) {
  if (file == nullptr) return std::unique_ptr<Capture>();
  // A terminal would obey the guest's bytes.
  if (!file->is_regular() && !file->is_pipe())
    return Failure{file->name() + ": name a regular file or a pipe"};
  auto [near, far] = TRY(Channel::create_pair().context("cannot make a channel for packets"));
  TRY(sandbox.ways_out().attach_capture(far.fd()));
  return std::make_unique<Capture>(*file, std::move(near));
}

Capture::Capture(OutputFile& file, Channel channel)
    : file_(file), packets_(file), channel_(std::move(channel)) {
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
    const Result<void> added = packets_.add(message->bytes, real_time());
    if (added.failed_with(EBADMSG)) return added;
    if (!added.ok()) return {};  // The file knows why.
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
  if (result_.ok()) return file_.finish(std::move(status));
  if (result_.failed_with(EBADMSG))
    return file_.incomplete(status, "the sentry sent what is no packet");
  return file_.incomplete(status, result_.error().text());
}

}  // namespace cordon::cli
