#include "kvm/vm/vcpu_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace cordon::kvm {
namespace {

// How long the first in the queue waits before it takes vCPUs from running threads.
constexpr std::chrono::milliseconds kPatience{10};

// Each vCPU that changes hands costs a save and a load, so the limit is generous. But a kick waits
// until the host has given every running vCPU its turn.
constexpr size_t kRunningPerProcessor = 32;

uint32_t count_processors() {
  cpu_set_t processors;
  if (sched_getaffinity(0, sizeof processors, &processors) != 0) return CPU_SETSIZE;
  return static_cast<uint32_t>(CPU_COUNT(&processors));
}

}  // namespace

Result<void> VcpuPool::open(uint32_t max_vcpus) {
  max_vcpus_ = std::min({max_vcpus, machine_.max_vcpus(), SystemRegion::kMaxVcpus});
  processors_ = count_processors();
  max_busy_ = std::min(kRunningPerProcessor * processors_, ceiling_for(Rank::kGuest, max_vcpus_));
  Vcpu& first = *TRY(add_slot())->vcpu;
  shares_counter_ = first.share_counter().ok() && first.shares_counter();
  return {};
}

Result<VcpuPool::Slot*> VcpuPool::add_slot() {
  if (next_index_ == max_vcpus_) return Errno{ENOSPC};
  // A failure may use up the index, since KVM never removes a vCPU.
  std::unique_ptr<Vcpu> vcpu = TRY(Vcpu::create(machine_, system_, next_index_++));
  if (shares_counter_) TRY(vcpu->share_counter());
  return &slots_.emplace_back(Slot{std::move(vcpu)});
}

// Before Linux 6.13, a vCPU that moves to another host thread waits for an RCU grace period. That
// takes far longer than making a new one.
VcpuPool::Slot* VcpuPool::choose_slot() {
  const auto rank = [](const Slot& slot) {
    // Only a vCPU that is not running may be asked.
    return std::tuple(slot.busy, !slot.busy && slot.vcpu->ruined(), slot.owner != nullptr,
                      !slot.vcpu->last_ran_on_this_thread(), slot.boarded_at);
  };
  Slot& best = *std::ranges::min_element(slots_, {}, rank);
  const bool usable = !best.busy && !best.vcpu->ruined();
  if (usable && best.owner == nullptr && best.vcpu->last_ran_on_this_thread()) return &best;
  // With only a ruined one to take and none to wait for, the thread dies rather than hangs.
  return add_slot().value_or(usable || busy_.empty() ? &best : nullptr);
}

// Threads that never stop by themselves leave some room, so that one which does need not queue
// behind them all after each syscall.
bool VcpuPool::has_room_for(const Rider& rider) const {
  if (rider.rank_ == Rank::kKernel) return true;
  return busy_.size() < (rider.preempted_ ? max_busy_ - max_busy_ / 4 : max_busy_);
}

void VcpuPool::vacate(Slot& slot) {
  if (Rider* owner = std::exchange(slot.owner, nullptr)) {
    slot.vcpu->save(owner->state_);
    owner->slot_ = nullptr;
  }
}

bool VcpuPool::try_seat(Rider& rider) {
  if (!has_room_for(rider)) return false;
  if (rider.slot_ == nullptr) {
    Slot* slot = choose_slot();
    if (slot == nullptr) return false;
    vacate(*slot);
    slot->owner = &rider;
    slot->vcpu->load(rider.state_);
    rider.slot_ = slot;
  }
  rider.preempted_ = false;
  rider.slot_->busy = true;
  rider.slot_->boarded_at = ++boardings_;
  busy_.push_back(rider.slot_);
  load_ += rider.weight_;
  return true;
}

// Never most of them, or a thread could lose its vCPU before the host had let it run.
void VcpuPool::preempt() {
  const size_t count = std::min(queue_.size(), (busy_.size() + 3) / 4);
  for (const Slot* slot : std::span(busy_).first(count)) {
    slot->owner->preempted_ = true;
    slot->vcpu->kick();
  }
}

void VcpuPool::wait_for_seat(Rider& rider, std::unique_lock<std::mutex>& lock) {
  const auto over = [&] { return rider.aboard() || rider.recalled(); };
  const auto behind = [&](const Rider* other) { return other->rank_ < rider.rank_; };
  queue_.insert(std::ranges::find_if(queue_, behind), &rider);
  do {
    rider.turn_.wait(lock, [&] { return over() || queue_.front() == &rider; });
    if (!rider.turn_.wait_for(lock, kPatience, over)) preempt();
  } while (!over());
  if (!rider.aboard()) leave_queue(rider);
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
  if (!pool_.try_seat(*this)) pool_.wait_for_seat(*this, lock);
  return aboard() ? slot_->vcpu.get() : nullptr;
}

void VcpuPool::Rider::change_thread(uint32_t weight) {
  const std::lock_guard lock(pool_.mutex_);
  weight_ = weight;
  if (slot_ != nullptr) vacate(*slot_);
}

bool VcpuPool::Rider::aboard() const { return slot_ != nullptr && slot_->busy; }

void VcpuPool::Rider::alight() {
  const std::lock_guard lock(pool_.mutex_);
  slot_->busy = false;
  std::erase(pool_.busy_, slot_);
  pool_.load_ -= weight_;
  while (!pool_.queue_.empty() && pool_.try_seat(*pool_.queue_.front())) {
    Rider& next = *pool_.queue_.front();
    next.turn_.notify_one();
    pool_.leave_queue(next);
  }
}

void VcpuPool::Rider::recall() {
  const std::lock_guard lock(pool_.mutex_);
  recalled_ = true;
  turn_.notify_one();
  if (aboard()) slot_->vcpu->kick();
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
