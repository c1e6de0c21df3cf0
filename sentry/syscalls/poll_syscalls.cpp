#include <poll.h>
#include <sys/personality.h>

#include <algorithm>
#include <bit>

#include "sentry/fs/events/poll.h"
#include "sentry/syscalls/row.h"
#include "sentry/syscalls/waiting.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {
namespace {

// Runs `wait` and writes the time left back, which is what lets an interrupted call restart.
template <class Time>
Result<size_t> wait_and_count_down(Task& task, Timeout timeout, Out<Time> time_left,
                                   FunctionRef<Result<size_t>(Deadline)> wait) {
  const Deadline deadline = deadline_after(task, timeout);
  const auto result = wait(deadline);
  bool may_restart = true;
  if (timeout && !timeout->is_zero()) {
    may_restart = (task.process().settings.personality & STICKY_TIMEOUTS) == 0 &&
                  time_left.write(task, Time::from(time_until(task, deadline))).ok();
  }
  if (result.failed_with(kInterrupted.code)) return may_restart ? kInterruptedOnce : Errno{EINTR};
  return result;
}

Result<size_t> poll_until(Task& task, InOut<PollEntry> array, uint32_t count, Deadline deadline) {
  constexpr Events kAlways = kError | kHangup;
  if (count > task.process().limit(RLIMIT_NOFILE).soft) return Errno{EINVAL};
  const auto charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(PollEntry) * count));
  // All of it is written back, so a copy that is older than this would undo other threads' edits.
  if (task.resources.memory.use_count() > 1) task.bytes().end_call();
  auto entries = TRY(array.in().read_array(task, count));

  Result<size_t> ready = poll_files(task, entries, kAlways);
  if (*ready == 0) {
    const bool may_sleep = deadline > task.kernel().monotonic();
    ready = wait_for_files(task, entries, kAlways, deadline);
    if (may_sleep) {
      // Linux writes only the results, so keep what other threads have changed meanwhile.
      auto current = TRY(array.in().read_array(task, count));
      for (size_t i = 0; i < count; ++i) current[i].returned = entries[i].returned;
      entries = std::move(current);
    }
  }
  TRY(array.out().write_array(task, entries));
  return ready;
}

Result<uint64_t> resumable_poll(Task& task, InOut<PollEntry> array, uint32_t count,
                                Deadline deadline) {
  const auto ready = poll_until(task, array, count, deadline);
  if (!ready.failed_with(kInterrupted.code)) return ready;
  return task.resume_later(
      [=](Task& same) { return resumable_poll(same, array, count, deadline); });
}

Result<uint64_t> sys_poll(Task& task, InOut<PollEntry> array, uint32_t count, int32_t timeout) {
  return resumable_poll(task, array, count,
                        deadline_after(task, timeout_from_milliseconds(timeout)));
}

Result<size_t> sys_ppoll(Task& task, InOut<PollEntry> array, uint32_t count, InOut<Timespec> time,
                         In<SignalSet> mask, uint64_t mask_size) {
  const Timeout timeout = TRY(read_timeout(task, time.in()));
  TRY(mask_signals_for_call(task, mask, mask_size));
  return wait_and_count_down(task, timeout, time.out(), [&](Deadline deadline) {
    return poll_until(task, array, count, deadline);
  });
}

// One of select's three sets of descriptors.
class DescriptorSet {
 public:
  static constexpr size_t kWordBits = 64;

  // `events` are those that make a descriptor of this set ready.
  DescriptorSet(InOut<uint64_t> guest, uint16_t events) : guest_(guest), events_(events) {}

  Result<void> read(const Task& task, size_t limit) {
    if (guest_.is_null()) return {};
    words_ = TRY(guest_.in().read_array(task, align_up(limit, kWordBits) / kWordBits));
    if (limit % kWordBits != 0) words_.back() &= bit(limit) - 1;
    return {};
  }

  [[nodiscard]] uint64_t word(size_t index) const { return words_.empty() ? 0 : words_[index]; }
  [[nodiscard]] uint16_t wanted_of(size_t fd) const {
    return (word(fd / kWordBits) & bit(fd)) != 0 ? events_ : 0;
  }

  // Writes back the members that are ready, and gives their number.
  Result<size_t> write_ready(const Task& task, std::span<const PollEntry> entries) {
    if (words_.empty()) return size_t{0};
    size_t count = 0;
    for (const PollEntry& entry : entries) {
      const auto fd = static_cast<size_t>(entry.fd.value);
      if ((entry.returned & wanted_of(fd)) != 0) {
        ++count;
      } else {
        words_[fd / kWordBits] &= ~bit(fd);
      }
    }
    TRY(guest_.out().write_array(task, words_));
    return count;
  }

 private:
  static uint64_t bit(size_t fd) { return uint64_t{1} << fd % kWordBits; }

  InOut<uint64_t> guest_;
  uint16_t events_;
  std::vector<uint64_t> words_;
};

using DescriptorSets = std::array<DescriptorSet, 3>;

// A descriptor that is closed during the wait counts as ready.
DescriptorSets descriptor_sets(InOut<uint64_t> read, InOut<uint64_t> write,
                               InOut<uint64_t> except) {
  return {{{read, kReadable | POLLRDBAND | kHangup | kError | POLLNVAL},
           {write, kWritable | POLLWRBAND | kError | POLLNVAL},
           {except, kUrgent | POLLNVAL}}};
}

std::vector<PollEntry> entries_of(const DescriptorSets& sets, size_t limit) {
  const auto& [read, write, except] = sets;
  std::vector<PollEntry> entries;
  for (size_t index = 0; index * DescriptorSet::kWordBits < limit; ++index) {
    uint64_t members = read.word(index) | write.word(index) | except.word(index);
    for (; members != 0; members &= members - 1) {
      const size_t fd =
          index * DescriptorSet::kWordBits + static_cast<size_t>(std::countr_zero(members));
      const int wanted = read.wanted_of(fd) | write.wanted_of(fd) | except.wanted_of(fd);
      entries.push_back({Fd{static_cast<int32_t>(fd)}, static_cast<uint16_t>(wanted)});
    }
  }
  return entries;
}

Result<size_t> select_until(Task& task, int32_t count, DescriptorSets sets, Deadline deadline) {
  if (count < 0) return Errno{EINVAL};
  // Programs pass their RLIMIT_NOFILE with far smaller sets, and Linux lets them.
  const size_t limit = std::min(static_cast<size_t>(count), task.fds().capacity());
  const auto charge = TRY(Charge::of(task.kernel().heap(), 2 * sizeof(PollEntry) * limit));
  for (DescriptorSet& set : sets) TRY(set.read(task, limit));

  auto entries = entries_of(sets, limit);
  for (const PollEntry& entry : entries) TRY(task.fds().get_even_if_path(entry.fd));
  if (poll_files(task, entries, 0) == 0) TRY(wait_for_files(task, entries, 0, deadline));

  size_t ready = 0;
  for (DescriptorSet& set : sets) ready += TRY(set.write_ready(task, entries));
  return ready;
}

Result<size_t> sys_select(Task& task, int32_t count, InOut<uint64_t> read, InOut<uint64_t> write,
                          InOut<uint64_t> except, InOut<Timeval> time) {
  Timeout timeout;
  if (const auto given = TRY(time.in().read_optional(task))) {
    // Unlike other calls, this one carries whole seconds over from the microseconds.
    const auto seconds = checked_add(given->seconds, given->microseconds / 1'000'000);
    timeout = TRY(Timeval{seconds.value_or(-1), given->microseconds % 1'000'000}.to_duration());
  }
  return wait_and_count_down(task, timeout, time.out(), [&](Deadline deadline) {
    return select_until(task, count, descriptor_sets(read, write, except), deadline);
  });
}

Result<size_t> sys_pselect6(Task& task, int32_t count, InOut<uint64_t> read, InOut<uint64_t> write,
                            InOut<uint64_t> except, InOut<Timespec> time,
                            In<SignalMaskArgument> signals) {
  const auto [mask, mask_size] = TRY(signals.read_optional(task)).value_or(SignalMaskArgument{});
  const Timeout timeout = TRY(read_timeout(task, time.in()));
  TRY(mask_signals_for_call(task, {mask}, mask_size));
  return wait_and_count_down(task, timeout, time.out(), [&](Deadline deadline) {
    return select_until(task, count, descriptor_sets(read, write, except), deadline);
  });
}

}  // namespace

std::span<const Syscall> poll_syscalls() {
  static constexpr std::array kRows{
      syscall<sys_poll>(7, "poll",
                        "fds:inout(PollEntry[]) count:u32=count(fds) timeout:milliseconds"),
      syscall<sys_select>(23, "select",
                          "count:descriptor_count read:inout(descriptor_set) "
                          "write:inout(descriptor_set) except:inout(descriptor_set) timeout"),
      syscall<sys_pselect6>(
          270, "pselect6",
          "count:descriptor_count read:inout(descriptor_set) write:inout(descriptor_set) "
          "except:inout(descriptor_set) timeout signals"),
      syscall<sys_ppoll>(271, "ppoll",
                         "fds:inout(PollEntry[]) count:u32=count(fds) timeout mask mask_size"),
  };
  return kRows;
}

}  // namespace cordon::sentry
