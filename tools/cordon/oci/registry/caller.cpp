#include "tools/cordon/oci/registry/caller.h"

#include <signal.h>
#include <sys/stat.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/kernel_text.h"
#include "platform/base/readiness.h"

namespace cordon::oci {
namespace {

// Turns each descriptor into its position in the list that is returned.
std::vector<int> take_descriptors(sandbox::Stdio& stdio) {
  std::vector<int> fds;
  const auto take = [&](int& fd) {
    if (fd < 0) return;
    if (std::ranges::count(fds, fd) == 0) fds.push_back(fd);
    fd = static_cast<int>(std::ranges::find(fds, fd) - fds.begin());
  };
  for (sandbox::Stdio::Stream& stream : stdio.streams) take(stream.fd);
  take(stdio.terminal_socket);
  return fds;
}

Failure explain(Errno error) {
  if (error.code == EPIPE || error.code == ECONNREFUSED || error.code == ENOENT)
    return {call::kNotRunning};
  return failure("the sandbox's launcher does not answer", error);
}

}  // namespace

Outcome<Caller> Caller::connect(const Entry& launcher, int patience) {
  const std::string status =
      host::read_text(fmt::format("/proc/{}/status", launcher.pid())).value_or("");
  if (host::field_of(status, "State:").value_or("").starts_with('T')) {
    return Failure{
        fmt::format("the launcher of {} is suspended; continue it with `fg`, or `kill -CONT {}`",
                    launcher.id(), launcher.pid())};
  }
  Result<Channel> channel = launcher.connect();
  if (!channel.ok()) return explain(channel.error());
  TRY(channel->limit_patience(patience).context("cannot call the sandbox's launcher"));
  return Caller(channel.take());
}

Outcome<call::Answer> Caller::exchange(call::Call call) {
  auto* join = std::get_if<call::Join>(&call.body);
  call::Exec* exec = join != nullptr ? &join->first : std::get_if<call::Exec>(&call.body);
  const std::vector<int> fds = exec != nullptr ? take_descriptors(exec->stdio) : std::vector<int>();
  const auto converse = [&]() -> Result<call::Answer> {
    TRY(channel_.send(wire::encode(call), fds));
    return wire::decode<call::Answer>(TRY(channel_.receive()).bytes);
  };
  Result<call::Answer> answer = converse();
  if (!answer.ok()) return explain(answer.error());
  if (const auto* refusal = std::get_if<call::Refusal>(&*answer)) return Failure{refusal->reason};
  return answer.take();
}

// If the launcher has gone, `next_event` says so.
void Caller::remark(const call::Remark& remark) const {
  ignore(channel_.send(wire::encode(remark)));
}

Outcome<std::optional<sandbox::Event>> Caller::next_event() {
  if (!host::is_ready(fd())) return std::nullopt;
  Result<Channel::Message> message = channel_.receive();
  // If the launcher left remarks unread, the host tells of that once, ahead of its last events.
  if (message.failed_with(EPIPE)) message = channel_.receive();
  if (message.failed_with(EPIPE)) return sandbox::Event(control::Exited{.signal = SIGKILL});
  auto answer = message.ok() ? wire::decode<call::Answer>(message->bytes) : message.error();
  if (const auto* follower = answer.ok() ? std::get_if<call::Follower>(&*answer) : nullptr) {
    followers_.add(follower->pid);
    return std::nullopt;
  }
  auto* event = answer.ok() ? std::get_if<control::Event>(&*answer) : nullptr;
  if (event == nullptr) return Failure{"the sandbox's launcher broke its protocol"};
  return std::visit([](auto& body) { return sandbox::Event(std::move(body)); }, *event);
}

bool is_same_program(pid_t pid) {
  struct stat own {};
  struct stat other {};
  return stat("/proc/self/exe", &own) != 0 ||
         stat(fmt::format("/proc/{}/exe", pid).c_str(), &other) != 0 ||
         (own.st_dev == other.st_dev && own.st_ino == other.st_ino);
}

}  // namespace cordon::oci
