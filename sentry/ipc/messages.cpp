#include "sentry/ipc/messages.h"

#include <sys/msg.h>

#include <linux/capability.h>

#include <algorithm>

#include "sentry/ipc/ipc_namespace.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {

Result<int32_t> MessageQueue::get(Task& task, int32_t key, uint32_t flags) {
  IpcNamespace& space = *task.namespaces().ipc;
  const auto make = [&]() -> Result<IpcTable::Ref> {
    Charge charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(MessageQueue)));
    return std::make_shared<MessageQueue>(task, space.limits.message_queue_capacity,
                                          std::move(charge));
  };
  return space.message_queues.get(
      task, key, flags, space.limits.max_message_queues,
      [](const IpcObject& /*found*/) { return Result<void>(); }, make);
}

MessageQueueStatus MessageQueue::status_for(const Task& viewer) const {
  return {.permissions = permissions_for(viewer),
          .sent_at = sent_at_,
          .received_at = received_at_,
          .changed_at = changed_at_,
          .bytes = bytes_,
          .count = messages_.size(),
          .capacity = capacity_,
          .last_sender = last_sender_.in(viewer.pids()),
          .last_receiver = last_receiver_.in(viewer.pids())};
}

Result<void> MessageQueue::configure(const Task& task, const MessageQueueStatus& wanted) {
  if (wanted.capacity > task.namespaces().ipc->limits.message_queue_capacity &&
      !task.credentials().has(CAP_SYS_RESOURCE)) {
    return Errno{EPERM};
  }
  TRY(set_permissions(task, wanted.permissions));
  capacity_ = wanted.capacity;
  return {};
}

Result<void> MessageQueue::wait(Task& task, Access access, uint32_t flags, Errno if_not,
                                FunctionRef<bool()> is_ready) {
  Result<void> outcome;
  const bool is_receiving = access == kMayRead && !is_removed();
  const auto is_settled = [&] {
    // On Linux a message goes straight to a waiter, and so is not lost with the queue.
    const bool is_too_late = is_removed() && !(is_receiving && is_ready());
    outcome = is_too_late ? Errno{EIDRM} : check_access(task, access);
    if (!outcome.ok() || is_ready()) return true;
    outcome = if_not;
    return (flags & IPC_NOWAIT) != 0;
  };
  if (!wait_until(task, changes_, kAnyEvent, is_settled).ok()) return kInterruptedOnce;
  return outcome;
}

Result<void> MessageQueue::send(Task& task, Message message, uint32_t flags) {
  // The capacity also limits their number, since they may be empty.
  TRY(wait(task, kMayWrite, flags, Errno{EAGAIN}, [&] {
    return bytes_ + message.text.size() <= capacity_ && messages_.size() < capacity_;
  }));
  bytes_ += message.text.size();
  messages_.push_back(std::move(message));
  last_sender_ = task.process().global_pid();
  sent_at_ = now(task);
  changes_.notify();
  return {};
}

MessageQueue::Messages::iterator MessageQueue::select(int64_t type, uint32_t flags) {
  if ((flags & MSG_COPY) != 0) {
    return static_cast<uint64_t>(type) < messages_.size() ? std::next(messages_.begin(), type)
                                                          : messages_.end();
  }
  if (type == 0) return messages_.begin();
  if (type > 0) {
    const bool wants_others = (flags & MSG_EXCEPT) != 0;
    return std::ranges::find_if(
        messages_, [&](const Message& each) { return (each.type == type) != wants_others; });
  }
  const auto lowest = std::ranges::min_element(messages_, {}, &Message::type);
  return lowest != messages_.end() && -lowest->type >= type ? lowest : messages_.end();
}

Result<MessageQueue::Message> MessageQueue::receive(Task& task, int64_t type, uint64_t size,
                                                    uint32_t flags) {
  auto found = messages_.end();
  TRY(wait(task, kMayRead, flags, Errno{ENOMSG},
           [&] { return (found = select(type, flags)) != messages_.end(); }));
  if (found->text.size() > size && (flags & MSG_NOERROR) == 0) return Errno{E2BIG};
  if ((flags & MSG_COPY) != 0) {
    if (found->text.size() > size) return Errno{EINVAL};
    Charge charge = TRY(Charge::of(task.kernel().heap(), found->text.size()));
    return Message{found->type, found->text, std::move(charge)};
  }
  Message message = std::move(*found);
  messages_.erase(found);
  bytes_ -= message.text.size();
  last_receiver_ = task.process().global_pid();
  received_at_ = now(task);
  changes_.notify();
  return message;
}

}  // namespace cordon::sentry
