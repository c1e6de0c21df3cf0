#include "sentry/fs/events/poll.h"

#include <poll.h>

#include <forward_list>

#include "sentry/kernel/task.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

// As on Linux, a file that is being waited for stays open even if its descriptor is closed.
struct Subscription {
  Subscription(Task& task, FileRef watched, WaitQueue& queue, Events interest)
      : file(std::move(watched)), watch(task, queue, interest) {}

  FileRef file;
  WakingWatch watch;
};

}  // namespace

size_t poll_files(const Task& task, std::span<PollEntry> entries, Events always) {
  size_t ready = 0;
  for (PollEntry& entry : entries) {
    entry.returned = 0;
    if (entry.fd.value < 0) continue;
    const auto file = task.fds().get(entry.fd);
    if (file.ok()) (*file)->note_interest(entry.wanted);
    const Events events = file.ok() ? (*file)->poll(task) & (entry.wanted | always) : POLLNVAL;
    entry.returned = static_cast<uint16_t>(events);
    if (events != 0) ++ready;
  }
  return ready;
}

Result<size_t> wait_for_files(Task& task, std::span<PollEntry> entries, Events always,
                              Deadline deadline) {
  if (deadline <= task.kernel().monotonic()) {
    return task.needs_attention() ? Result<size_t>(kInterrupted) : size_t{0};
  }

  const auto charge = TRY(Charge::of(task.kernel().heap(), entries.size() * sizeof(Subscription)));
  std::forward_list<Subscription> subscriptions;
  for (const PollEntry& entry : entries) {
    const FileRef file = task.fds().get(entry.fd).value_or(nullptr);
    WaitQueue* queue = file ? file->wait_queue(task) : nullptr;
    if (queue != nullptr) subscriptions.emplace_front(task, file, *queue, entry.wanted);
  }

  size_t ready = 0;
  const auto any_ready = [&] {
    ready = poll_files(task, entries, always);
    return ready != 0;
  };
  const auto waited = wait_until(task, any_ready, deadline);
  if (!waited.failed_with(ETIMEDOUT)) TRY(waited);
  return ready;
}

}  // namespace cordon::sentry
