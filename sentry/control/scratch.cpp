#include "sentry/control/scratch.h"

#include <mutex>

#include "platform/base/wire.h"
#include "sentry/kernel/lock.h"

namespace cordon::sentry {
namespace {

class ScratchClient {
 public:
  explicit ScratchClient(Channel channel) : channel_(std::move(channel)) {}

  // Call without the kernel lock.
  Result<UniqueFd> fetch() {
    const std::lock_guard lock(one_at_a_time_);
    TRY(channel_.send({}));
    Channel::Message reply = TRY(channel_.receive());
    if (const int code = TRY(wire::decode<int>(reply.bytes)); code != 0) return Errno{code};
    if (reply.fds.empty()) return Errno{ENFILE};
    return std::move(reply.fds.front());
  }

 private:
  std::mutex one_at_a_time_;
  Channel channel_;
};

}  // namespace

ScratchFiles scratch_files_from(Channel channel) {
  return [client = std::make_shared<ScratchClient>(std::move(channel))](Task& task) {
    return unlocked(task, [&] { return client->fetch(); });
  };
}

}  // namespace cordon::sentry
