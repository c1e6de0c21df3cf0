#include "kvm/vm/vcpu_pool.h"

#include <algorithm>
#include <chrono>

namespace cordon::kvm {
namespace {

// How long the first in the queue waits before it takes vCPUs from running threads.
constexpr std::chrono::milliseconds kPatience{10};

}  // namespace

Result<void> VcpuPool::open() {
  shares_counter_ = TRY(add_slot())->vcpu->share_counter().ok();
  return {};
}

Result<VcpuPool::Slot*> VcpuPool::add_slot() {
  if (next_index_ == std::min(machine_.max_vcpus(), SystemRegion::kMaxVcpus)) return Errno{ENOSPC};
  // A failure may use up the index, since KVM never removes a vCPU.
  std::unique_ptr<Vcpu> vcpu = TRY(Vcpu::create(machine_, system_, next_index_++));
  if (shares_counter_) TRY(vcpu->share_counter());
  return &slots_.emplace_back(Slot{std::move(vcpu)});
}

// Before Linux 6.13, a vCPU that moves to another host thread waits for an RCU grace period. That
// takes far longer than making a new one.
VcpuPool::Slot* VcpuPool::choose_slot() {
  const auto rank = [](const Slot& slot) {
    return std::tuple(slot.busy, slot.owner != nullptr, !slot.vcpu->last_ran_on_this_thread(),
                      slot.boarded_at);
  };
  Slot& best = *std::ranges::min_element(slots_, {}, rank);
  if (!best.busy && best.owner == nullptr && best.vcpu->last_ran_on_this_thread()) return &best;
  return add_slot().value_or(best.busy ? nullptr : &best);
}

void VcpuPool::seat(Rider& rider, Slot& slot) {
  if (slot.owner != &rider) {
    if (slot.owner != nullptr) {
      slot.vcpu->save(slot.owner->state_);
      slot.owner->slot_ = nullptr;
    }
    slot.vcpu->load(rider.state_);
    slot.owner = &rider;
    rider.slot_ = &slot;
  }
  slot.busy = true;
  slot.boarded_at = ++boardings_;
}

// Never most of them, or a thread could lose its vCPU before the host had let it run.
void VcpuPool::preempt() {
  std::vector<const Slot*> by_age;
  for (const Slot& slot : slots_) by_age.push_back(&slot);
  std::ranges::sort(by_age, {}, &Slot::boarded_at);
  by_age.resize(std::min(queue_.size(), slots_.size() / 4 + 1));
  for (const Slot* slot : by_age) slot->vcpu->kick();
}

void VcpuPool::wait_for_seat(Rider& rider, std::unique_lock<std::mutex>& lock) {
  const auto over = [&] { return rider.slot_ != nullptr || rider.recalled(); };
  queue_.push_back(&rider);
  rider.turn_.wait(lock, [&] { return over() || queue_.front() == &rider; });
  while (!rider.turn_.wait_for(lock, kPatience, over)) preempt();
  if (rider.slot_ == nullptr) leave_queue(rider);
}

void VcpuPool::leave_queue(Rider& rider) {
  std::erase(queue_, &rider);
  if (!queue_.empty()) queue_.front()->turn_.notify_one();
}

VcpuPool::Rider::~Rider() {
  const std::lock_guard lock(pool_.mutex_);
  if (slot_ != nullptr) slot_->owner = nullptr;
}

Vcpu* VcpuPool::Rider::board() {
  std::unique_lock lock(pool_.mutex_);
  if (Slot* slot = slot_ != nullptr ? slot_ : pool_.choose_slot()) {
    pool_.seat(*this, *slot);
  } else {
    pool_.wait_for_seat(*this, lock);
  }
  return slot_ != nullptr ? slot_->vcpu.get() : nullptr;
}

void VcpuPool::Rider::alight() {
  const std::lock_guard lock(pool_.mutex_);
  slot_->busy = false;
  if (pool_.queue_.empty()) return;
  Rider& next = *pool_.queue_.front();
  pool_.seat(next, *slot_);
  next.turn_.notify_one();
  pool_.leave_queue(next);
}

void VcpuPool::Rider::recall() {
  const std::lock_guard lock(pool_.mutex_);
  recalled_ = true;
  turn_.notify_one();
  if (slot_ != nullptr && slot_->busy) slot_->vcpu->kick();
}

void VcpuPool::Rider::save_fp(FpState& state) {
  const std::lock_guard lock(pool_.mutex_);
  if (slot_ != nullptr) slot_->vcpu->save(state_);
  state = state_.fp;
}

void VcpuPool::Rider::load_fp(const FpState& state) {
  const std::lock_guard lock(pool_.mutex_);
  if (slot_ != nullptr) {
    slot_->vcpu->load_fp(state);
  } else {
    state_.fp = state;
  }
}

}  // namespace cordon::kvm
