// System V message queues.
#pragma once

#include <list>

#include "sentry/ipc/object.h"

namespace cordon::sentry {

class MessageQueue final : public IpcObject {
 public:
  struct Message {
    int64_t type;
    std::vector<std::byte> text;
    Charge charge;
  };

  static Result<int32_t> get(Task& task, int32_t key, uint32_t flags);
  MessageQueue(const Task& creator, uint64_t capacity, Charge charge)
      : IpcObject(creator, std::move(charge)), capacity_(capacity) {}

  [[nodiscard]] MessageQueueStatus status_for(const Task& viewer) const;
  // For IPC_SET.
  Result<void> configure(const Task& task, const MessageQueueStatus& wanted);

  // `flags` are the calls'. Both give EIDRM if the queue is removed while they wait.
  Result<void> send(Task& task, Message message, uint32_t flags);
  // E2BIG if the message is longer than `size`, unless it may be cut.
  Result<Message> receive(Task& task, int64_t type, uint64_t size, uint32_t flags);

 private:
  using Messages = std::list<Message>;

  Messages::iterator select(int64_t type, uint32_t flags);
  // Until `is_ready`, for as long as the task has `access`. `if_not` is for IPC_NOWAIT.
  Result<void> wait(Task& task, Access access, uint32_t flags, Errno if_not,
                    FunctionRef<bool()> is_ready);

  Messages messages_;
  uint64_t bytes_ = 0;
  uint64_t capacity_;
  GlobalPid last_sender_;
  GlobalPid last_receiver_;
  int64_t sent_at_ = 0;
  int64_t received_at_ = 0;
};

}  // namespace cordon::sentry
