// Every lock in the sentry.
//
// All sentry state is guarded by one kernel lock. A handler holds it from start to end, except
// inside an Unlocked scope. By convention a function that takes a Task& may open one; a function
// that does not take one never does, and neither does a destructor. Across such a call anything may
// have changed, so hold owning references and no iterators.
#pragma once

#include "sentry/kernel/wait_queue.h"

namespace cordon::sentry {

class Kernel;
class Task;

// Gives up the kernel lock for a wait, a gofer call, host I/O, a bulk copy or a platform order.
// Inside, touch only locals and what nobody else can reach, and drop no kernel object.
class [[nodiscard]] Unlocked {
 public:
  explicit Unlocked(Task& task);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  Kernel& kernel_;
};

// Calls `action` without the kernel lock.
template <class F>
auto unlocked(Task& task, F action) {
  const Unlocked scope(task);
  return action();
}

// The order of sleeping mutexes. A task may take one only if all that it holds rank lower.
enum class LockRank : uint8_t {
  kInheritingFutex,
  kFileOffset,
  kRename,
  kDirectory,
  kSecondDirectory,  // The other end of a rename, which holds kRename.
  kFileData,         // Append, truncate.
  kCopyUp,
  kLayer,  // Inside a file system that may serve as an overlay's layer.
  kAddressSpace,
};

// Keeps something atomic across Unlocked scopes. Waiting for one cannot be interrupted, so never
// wait for the guest while holding one.
class SleepingMutex {
 public:
  class [[nodiscard]] Guard {
   public:
    Guard(Task& task, SleepingMutex& mutex, LockRank rank);
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

   private:
    Task& task_;
    SleepingMutex& mutex_;
    LockRank rank_;
  };

 private:
  bool held_ = false;
  WaitQueue released_;
};

}  // namespace cordon::sentry
