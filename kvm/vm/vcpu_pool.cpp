#include "kvm/vm/vcpu_pool.h"

#include <algorithm>
#include <chrono>

namespace cordon::kvm {
namespace {

// How long the first in the queue waits before it takes a vCPU from a running thread.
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

bool VcpuPool::try_seat(Rider& rider) {
  if (rider.slot_ == nullptr) {
    Slot* slot = choose_slot();
    if (slot == nullptr) return false;
    if (Rider* previous = std::exchange(slot->owner, &rider)) {
      slot->vcpu->save(previous->state_);
      previous->slot_ = nullptr;
    }
    slot->vcpu->load(rider.state_);
    rider.slot_ = slot;
  }
  rider.slot_->busy = true;
  rider.slot_->boarded_at = ++boardings_;
  return true;
}

bool VcpuPool::wait_for_seat(Rider& rider, std::unique_lock<std::mutex>& lock) {
  queue_.push_back(&rider);
  bool seated = false;
  while (!seated && !rider.recalled()) {
    if (queue_.front() != &rider) {
      rider.turn_.wait(lock);
    } else if (try_seat(rider)) {
      seated = true;
    } else if (rider.turn_.wait_for(lock, kPatience) == std::cv_status::timeout) {
      std::ranges::min_element(slots_, {}, &Slot::boarded_at)->vcpu->kick();
    }
  }
  std::erase(queue_, &rider);
  if (!queue_.empty()) queue_.front()->turn_.notify_one();
  return seated;
}

VcpuPool::Rider::~Rider() {
  const std::lock_guard lock(pool_.mutex_);
  if (slot_ != nullptr) slot_->owner = nullptr;
}

Vcpu* VcpuPool::Rider::board() {
  std::unique_lock lock(pool_.mutex_);
  const bool seated =
      (pool_.queue_.empty() && pool_.try_seat(*this)) || pool_.wait_for_seat(*this, lock);
  return seated ? slot_->vcpu.get() : nullptr;
}

void VcpuPool::Rider::alight() {
  const std::lock_guard lock(pool_.mutex_);
  slot_->busy = false;
  if (!pool_.queue_.empty()) pool_.queue_.front()->turn_.notify_one();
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
