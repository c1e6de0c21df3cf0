// Shares vCPUs among guest threads, of which there may be more.
//
// A thread holds a vCPU only while it runs guest code. Its state stays there afterwards, and is
// moved out only when another thread needs that vCPU.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "kvm/vm/rank.h"
#include "kvm/vm/vcpu.h"

namespace cordon::kvm {

class VcpuPool {
  struct Slot;

 public:
  // One guest thread's use of the pool.
  class Rider {
   public:
    Rider(VcpuPool& pool, Rank rank) : pool_(pool), rank_(rank) {}
    ~Rider();

    // Waits for a vCPU that has this thread's state. Null if the thread is recalled meanwhile.
    Vcpu* board();
    void alight();

    // Any thread may call this. It ends a wait in `board`, and kicks the vCPU.
    void recall();
    [[nodiscard]] bool recalled() const { return recalled_; }
    // Returns whether there was a recall, and forgets it.
    bool answer_recall() { return recalled_.exchange(false); }

    // Not while aboard.
    void save_fp(FpState& state);
    void load_fp(const FpState& state);
    // Says that another host thread will board for it, which should use a vCPU of its own, and how
    // many processors it will then keep busy while it is aboard.
    void change_thread(uint32_t weight);

   private:
    friend VcpuPool;

    [[nodiscard]] bool aboard() const;

    VcpuPool& pool_;
    Rank rank_;
    Slot* slot_ = nullptr;     // Where its state is,
    Vcpu::ThreadState state_;  // or else here.
    std::condition_variable turn_;
    uint32_t weight_ = 1;
    bool preempted_ = false;  // Since it last boarded.
    std::atomic<bool> recalled_ = false;
  };

  VcpuPool(const Machine& machine, SystemRegion& system) : machine_(machine), system_(system) {}

  // Makes the first vCPU, so that there is always one to wait for.
  Result<void> open(uint32_t max_vcpus);
  // Whether vCPUs read the host's own time-stamp counter.
  [[nodiscard]] bool shares_counter() const { return shares_counter_; }
  [[nodiscard]] uint32_t processors() const { return processors_; }
  // Whether they are enough for those aboard, and for so many threads more.
  [[nodiscard]] bool has_processors_for(uint32_t more) const { return load_ + more <= processors_; }

 private:
  struct Slot {
    std::unique_ptr<Vcpu> vcpu;
    Rider* owner = nullptr;
    bool busy = false;
    uint64_t boarded_at = 0;  // Counted in boardings.
  };

  Result<Slot*> add_slot();
  Slot* choose_slot();
  [[nodiscard]] bool has_room_for(const Rider& rider) const;
  static void vacate(Slot& slot);
  bool try_seat(Rider& rider);
  void preempt();
  void wait_for_seat(Rider& rider, std::unique_lock<std::mutex>& lock);
  void leave_queue(Rider& rider);

  const Machine& machine_;
  SystemRegion& system_;
  bool shares_counter_ = false;
  uint32_t max_vcpus_ = 0;
  uint32_t processors_ = 0;
  std::atomic<uint32_t> load_ = 0;
  size_t max_busy_ = 0;  // Past this, only a kernel boards.
  std::mutex mutex_;
  std::deque<Slot> slots_;
  std::vector<Slot*> busy_;   // The one that has run longest comes first.
  std::deque<Rider*> queue_;  // Empty unless the first cannot board. A kernel goes ahead.
  uint32_t next_index_ = 0;
  uint64_t boardings_ = 0;
};

}  // namespace cordon::kvm
