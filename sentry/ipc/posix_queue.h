// POSIX message queues. They are the files of one directory for each IPC namespace.
#pragma once

#include <map>

#include "sentry/abi/ipc.h"
#include "sentry/abi/process.h"
#include "sentry/kernel/pids.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// That of the task's namespace. Mounting its dentry makes a /dev/mqueue.
Result<Path> posix_queue_directory(const Task& task);
// As mq_open. `wanted` is for a new one.
Result<FileRef> open_posix_queue(Task& task, const std::string& name, uint32_t flags,
                                 uint32_t permissions,
                                 const std::optional<QueueAttributes>& wanted);

class PosixQueue final : public Inode {
 public:
  static constexpr uint32_t kPriorities = 32768;

  struct Message {
    uint32_t priority;
    std::vector<std::byte> text;
    Charge charge;
  };

  // What mq_notify asks for.
  struct Subscription {
    std::weak_ptr<Process> process;
    SignalEvent event;
    // For SIGEV_THREAD: the C library waits on a netlink socket for this to come back.
    std::weak_ptr<File> socket;
    std::array<std::byte, 32> cookie{};
  };

  PosixQueue(std::shared_ptr<FileSystem> file_system, const Attributes& attributes,
             const QueueAttributes& limits, Charge charge);
  // EBADF for another kind of file.
  static Result<PosixQueue*> of(const File& file);

  [[nodiscard]] QueueAttributes limits() const;
  // Without a `deadline`, which is by the real time, these wait for ever.
  Result<void> send(Task& task, Message message, bool may_wait, std::optional<Duration> deadline);
  Result<Message> receive(Task& task, bool may_wait, std::optional<Duration> deadline);
  // EBUSY if there is one already. `file` ends it by closing.
  Result<void> subscribe(const File& file, Subscription subscription);
  void unsubscribe(const Process& process);

  Result<Attributes> attributes(Task& task) override;
  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<FileRef> open(Task& task, const Path& path, uint32_t flags) override;
  [[nodiscard]] bool is_fleeting() const override { return true; }

 private:
  friend class PosixQueueDirectory;
  class OpenQueue;

  Result<void> wait(Task& task, Events events, bool may_wait, std::optional<Duration> deadline);
  [[nodiscard]] Events readiness() const;
  void end_subscription(const Task* sender);

  Attributes attributes_;
  QueueAttributes limits_;
  Charge charge_;
  std::multimap<uint32_t, Message, std::greater<>> messages_;
  uint64_t bytes_ = 0;
  size_t waiting_receivers_ = 0;
  std::optional<Subscription> subscription_;
  const File* subscribing_file_ = nullptr;
  WaitQueue changes_;
};

}  // namespace cordon::sentry
