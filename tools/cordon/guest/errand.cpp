#include "tools/cordon/guest/errand.h"

namespace cordon::guest {
namespace {

constexpr int kPatienceMilliseconds = 120'000;

}  // namespace

Answer<Errand> Errand::start(Remote& remote, const errand::Identity& identity,
                             const errand::Action& action, std::string subject, int stream) {
  constexpr std::string_view kFailing = "cannot make a channel to the sandbox";
  auto [near, far] = TRY(or_internal(kFailing, Channel::create_pair()));
  TRY(or_internal(kFailing, near.limit_patience(kPatienceMilliseconds)));
  const std::array sockets{far.fd(), stream};
  TRY(remote.start_errand(identity, action, std::span(sockets).first(stream < 0 ? 1 : 2)));
  return Errand(std::move(near), std::move(subject));
}

Answer<errand::Reply> Errand::receive() {
  Result<Channel::Message> message = channel_.receive();
  // If the sentry left bytes unread, the host tells of that once, ahead of the reason.
  if (message.failed_with(EPIPE)) message = channel_.receive();
  if (message.failed_with(EPIPE)) return Problem::gone();
  if (message.failed_with(ETIMEDOUT)) return Problem{Status::kGone, "the sandbox does not answer"};
  auto reply = message.ok() ? wire::decode<errand::Reply>(message->bytes) : message.error();
  if (!reply.ok() || message->bytes.size() > 2 * errand::Data::kMaxSize) return nonsense();

  const auto* done = std::get_if<errand::Done>(&*reply);
  if (done == nullptr || done->error == 0) return reply.take();
  if (!done->reason.empty()) return Problem{Status::kInternal, done->reason};
  return Problem::of(subject_, Errno{done->error});
}

Answer<void> Errand::await_done() {
  TRY(expect<errand::Done>());
  return {};
}

Answer<void> Errand::send(std::string_view bytes) {
  if (channel_.send(text_bytes(bytes)).ok()) return {};
  TRY(await_done());
  return nonsense();
}

}  // namespace cordon::guest
