// System V semaphores.
#pragma once

#include <list>
#include <span>
#include <vector>

#include "sentry/ipc/object.h"
#include "sentry/kernel/blocking.h"

namespace cordon::sentry {

class SemaphoreSet;

// Stands for the tasks that share SEM_UNDO's adjustments. Those are made when the last one lets go.
class SemaphoreUndo {
 public:
  static SemaphoreUndo& of(Task& task);
  explicit SemaphoreUndo(const Task& task);
  SemaphoreUndo(const SemaphoreUndo&) = delete;
  SemaphoreUndo& operator=(const SemaphoreUndo&) = delete;
  ~SemaphoreUndo();

 private:
  friend class SemaphoreSet;

  uint64_t id_;
  GlobalPid pid_;
  std::map<int32_t, std::weak_ptr<SemaphoreSet>> sets_;  // By index, so that there are few.
};

class SemaphoreSet final : public IpcObject {
 public:
  static constexpr int32_t kMaxValue = 32767;

  static Result<int32_t> get(Task& task, int32_t key, int32_t count, uint32_t flags);
  SemaphoreSet(const Task& creator, size_t count, Charge charge)
      : IpcObject(creator, std::move(charge)), semaphores_(count) {}

  [[nodiscard]] size_t size() const { return semaphores_.size(); }
  [[nodiscard]] uint64_t units() const override { return size(); }
  [[nodiscard]] SemaphoreSetStatus status_for(const Task& viewer) const;

  // These take an index that is in range.
  [[nodiscard]] uint16_t value(size_t index) const { return semaphores_[index].value; }
  [[nodiscard]] const GlobalPid& last_user(size_t index) const {
    return semaphores_[index].last_user;
  }
  // How many wait for it to be zero, or else to grow.
  [[nodiscard]] size_t waiter_count(size_t index, bool for_zero) const;
  // ERANGE if one is too large.
  Result<void> set_values(const Task& task, size_t first, std::span<const uint16_t> values);

  // Does all of them at once. EAGAIN at the deadline, EINTR, and EIDRM if the set is removed.
  Result<void> operate(Task& task, std::span<const SemaphoreOperation> operations,
                       Deadline deadline);

 private:
  friend class SemaphoreUndo;

  struct Semaphore {
    uint16_t value = 0;
    GlobalPid last_user;
  };
  struct Adjustments {
    std::vector<int16_t> values;
    Charge charge;
  };
  // Whoever makes it possible carries it out, so that a value which holds only for a moment counts.
  struct Request {
    Task& task;
    std::span<const SemaphoreOperation> operations;
    Adjustments* undo = nullptr;
    const SemaphoreOperation* obstacle = nullptr;
    std::optional<Result<void>> outcome;
  };

  Result<Adjustments*> adjustments_for(Task& task);
  // Gives it an outcome, or else an obstacle.
  void attempt(Request& request);
  void serve_waiters();
  void undo(const SemaphoreUndo& owner);

  std::vector<Semaphore> semaphores_;
  std::map<uint64_t, Adjustments> adjustments_;
  std::list<Request*> waiting_;
  int64_t operated_at_ = 0;
};

}  // namespace cordon::sentry
