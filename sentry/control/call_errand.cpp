// The errand that relays a connection to one of the guest's ports.
#include <fcntl.h>

#include "platform/base/host_io.h"
#include "sentry/control/errand.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/socket/inet/addresses.h"
#include "sentry/socket/socket_file.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

Result<std::shared_ptr<SocketFile>> dial(Task& task, int32_t family,
                                         const net::TransportAddress& to) {
  Path place = TRY(anonymous_path(task, FileType::kSocket));
  SocketRef socket = TRY(create_socket(task, {family, SOCK_STREAM, 0}));
  auto file = TRY(SocketFile::create(task, std::move(place), 0, std::move(socket)));
  TRY(file->connect(task, format_address(family, to)));
  file->set_flags(file->flags() | O_NONBLOCK);
  return file;
}

// One direction of a connection.
class Lane {
 public:
  // Says whether anything happened. Neither function may wait.
  Result<bool> advance(FunctionRef<Result<size_t>(MutableBytes)> read,
                       FunctionRef<Result<size_t>(Bytes)> write) {
    if (has_ended_) return false;
    const bool is_empty = waiting_.empty();
    Result<size_t> size = is_empty ? read(buffer_) : write(waiting_);
    if (size.failed_with(EAGAIN)) return false;
    has_ended_ = TRY(size) == 0;
    waiting_ = is_empty ? Bytes(buffer_).first(*size) : waiting_.subspan(*size);
    return true;
  }

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] bool is_empty() const { return waiting_.empty(); }

 private:
  std::vector<std::byte> buffer_ = std::vector<std::byte>(32 * kKiB);
  Bytes waiting_;  // In the buffer.
  bool has_ended_ = false;
};

}  // namespace

Result<void> Errand::carry_out(Task& task, const control::errand::Call& action) {
  auto dialled = dial(task, AF_INET, {net::kLoopback4, action.port});
  if (dialled.failed_with(ECONNREFUSED))
    dialled = dial(task, AF_INET6, {net::kLoopback6, action.port});
  const std::shared_ptr<SocketFile> guest = TRY(dialled);
  const int stream = stream_.get();
  const auto launcher = TRY(HostWatch::create(task.kernel(), stream, [&](Events) { task.wake(); }));
  const WakingWatch watch(task, guest->socket().changes(), kAnyEvent);
  TRY(reply(task, control::errand::Done{}));

  const auto from_launcher = [&](MutableBytes into) {
    return unlocked(task, [&] { return host::read(stream, into); });
  };
  const auto to_launcher = [&](Bytes from) {
    return unlocked(task, [&] { return host::write(stream, from); });
  };
  const auto from_guest = [&](MutableBytes into) {
    Sink sink(into);
    return guest->read(task, sink);
  };
  const auto to_guest = [&](Bytes from) {
    Source source(from);
    return guest->send(task, source, {.flags = MSG_DONTWAIT | MSG_NOSIGNAL});
  };

  // The launcher's end of input is the end of its interest too. A guest that takes no more may
  // still have something to say.
  Lane inward;
  Lane outward;
  bool takes_more = true;
  while (!inward.has_ended() && !outward.has_ended()) {
    const Result<bool> went_in = takes_more ? inward.advance(from_launcher, to_guest) : false;
    takes_more = takes_more && went_in.ok();
    if (TRY(outward.advance(from_guest, to_launcher)) || went_in.value_or(true)) continue;
    if (host::poll_now(stream, 0).value_or(kError) != 0) break;
    launcher->expect((takes_more && inward.is_empty() ? kReadable : kError) |
                     (outward.is_empty() ? 0 : kWritable));
    if (task.needs_attention()) break;
    task.sleep();
  }
  return {};
}

}  // namespace cordon::sentry
