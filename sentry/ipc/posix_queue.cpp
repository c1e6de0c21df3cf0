#include "sentry/ipc/posix_queue.h"

#include <fmt/format.h>

#include "platform/base/defer.h"
#include "sentry/kernel/clock.h"
#include "sentry/kernel/task.h"
#include "sentry/socket/netlink/netlink.h"
#include "sentry/socket/socket_file.h"
#include "sentry/vfs/attribute_change.h"
#include "sentry/vfs/inode_files.h"

namespace cordon::sentry {

// Reading it gives a line about the queue.
class PosixQueue::OpenQueue final : public File {
 public:
  OpenQueue(Path path, uint32_t flags, Charge charge)
      : File(std::move(path), flags), charge_(std::move(charge)) {}
  ~OpenQueue() override {
    if (queue().subscribing_file_ == this) queue().end_subscription(nullptr);
  }

  Result<size_t> read(Task& task, Sink& sink) override {
    const size_t size = TRY(read_at(task, sink, position_));
    position_ += size;
    return size;
  }

  Result<size_t> read_at(Task& task, Sink& sink, uint64_t offset) override {
    const std::optional<Subscription>& subscription = queue().subscription_;
    const auto process = subscription ? subscription->process.lock() : nullptr;
    const SignalEvent event = process ? subscription->event : SignalEvent{};
    const std::string line =
        fmt::format("QSIZE:{:<10} NOTIFY:{:<5} SIGNO:{:<5} NOTIFY_PID:{:<6}\n", queue().bytes_,
                    event.notify, event.notify == SIGEV_SIGNAL ? event.signal : 0,
                    process ? process->global_pid().in(task.pids()).value : 0);
    return sink.put(text_bytes(line).subspan(std::min(offset, line.size())));
  }

  Result<uint64_t> seek(Task& /*task*/, int64_t offset, int whence) override {
    return position_ = TRY(offset_from(whence == SEEK_CUR ? position_ : 0, offset));
  }

  Events poll(const Task& /*task*/) override { return queue().readiness(); }
  WaitQueue* wait_queue(const Task& /*task*/) override { return &queue().changes_; }

 private:
  [[nodiscard]] PosixQueue& queue() const { return static_cast<PosixQueue&>(inode()); }

  Charge charge_;
  uint64_t position_ = 0;
};

PosixQueue::PosixQueue(std::shared_ptr<FileSystem> file_system, const Attributes& attributes,
                       const QueueAttributes& limits, Charge charge)
    : Inode(std::move(file_system), FileType::kRegular),
      attributes_(attributes),
      limits_(limits),
      charge_(std::move(charge)) {}

Result<PosixQueue*> PosixQueue::of(const File& file) {
  auto* queue = dynamic_cast<PosixQueue*>(&file.inode());
  if (queue == nullptr) return Errno{EBADF};
  return queue;
}

Result<Attributes> PosixQueue::attributes(Task& /*task*/) { return attributes_; }

Result<void> PosixQueue::set_attributes(Task& task, const AttributeChange& change) {
  apply_change(change, Timespec::from(task.kernel().realtime()), attributes_);
  return {};
}

Result<FileRef> PosixQueue::open(Task& task, const Path& path, uint32_t flags) {
  Charge charge = TRY(Charge::of(task.kernel().heap(), sizeof(OpenQueue)));
  return std::make_shared<OpenQueue>(path, flags, std::move(charge));
}

QueueAttributes PosixQueue::limits() const {
  return {.capacity = limits_.capacity,
          .message_size = limits_.message_size,
          .count = std::ssize(messages_)};
}

Events PosixQueue::readiness() const {
  return (messages_.empty() ? 0 : kReadable) |
         (std::ssize(messages_) < limits_.capacity ? kWritable : 0);
}

Result<void> PosixQueue::wait(Task& task, Events events, bool may_wait,
                              std::optional<Duration> deadline) {
  const auto is_ready = [&] { return (readiness() & events) != 0; };
  if (!may_wait && !is_ready()) return Errno{EAGAIN};
  return wait_until(
      task, changes_, events, is_ready,
      deadline ? Clock::realtime(task.kernel()).deadline_for(*deadline) : kNoDeadline);
}

Result<void> PosixQueue::send(Task& task, Message message, bool may_wait,
                              std::optional<Duration> deadline) {
  TRY(wait(task, kWritable, may_wait, deadline));
  // On Linux those that wait would have been handed theirs already.
  const bool is_news = messages_.size() == waiting_receivers_;
  bytes_ += message.text.size();
  const uint32_t priority = message.priority;
  messages_.emplace(priority, std::move(message));
  changes_.notify(kReadable);
  if (is_news && subscription_) end_subscription(&task);
  return {};
}

Result<PosixQueue::Message> PosixQueue::receive(Task& task, bool may_wait,
                                                std::optional<Duration> deadline) {
  ++waiting_receivers_;
  const Defer leave([&] { --waiting_receivers_; });
  TRY(wait(task, kReadable, may_wait, deadline));
  Message message = std::move(messages_.extract(messages_.begin()).mapped());
  bytes_ -= message.text.size();
  changes_.notify(kWritable);
  return message;
}

Result<void> PosixQueue::subscribe(const File& file, Subscription subscription) {
  const auto present = subscription_ ? subscription_->process.lock() : nullptr;
  if (present && !present->is_zombie()) return Errno{EBUSY};
  subscription_ = std::move(subscription);
  subscribing_file_ = &file;
  return {};
}

void PosixQueue::unsubscribe(const Process& process) {
  if (subscription_ && subscription_->process.lock().get() == &process) end_subscription(nullptr);
}

// Without a `sender` it is only being cancelled.
void PosixQueue::end_subscription(const Task* sender) {
  constexpr std::byte kWokenUp{1};
  constexpr std::byte kRemoved{2};
  auto [subscriber, event, weak_socket, cookie] = *std::exchange(subscription_, std::nullopt);
  subscribing_file_ = nullptr;
  if (const FileRef socket = weak_socket.lock()) {
    cookie.back() = sender != nullptr ? kWokenUp : kRemoved;
    post_to_netlink(SocketFile::of(*socket)->socket(), file_system().kernel().heap(), cookie);
  }
  const auto process = subscriber.lock();
  if (sender == nullptr || event.notify != SIGEV_SIGNAL || event.signal == 0 || !process ||
      process->is_zombie())
    return;
  SignalInfo info = signal_from(*sender, Signal::from(event.signal).take(), SI_MESGQ);
  info.value = event.value;
  // It is lost if the queue of signals is full, as on Linux.
  ignore(send_signal(*process, for_receiver(info, *sender, process->leader())));
}

}  // namespace cordon::sentry
