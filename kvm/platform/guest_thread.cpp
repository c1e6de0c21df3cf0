#include "kvm/platform/guest_thread.h"

#include <algorithm>

namespace cordon::kvm {

using platform::Stop;

Stop GuestThread::run(Registers& registers) {
  for (;;) {
    if (runner_.dead()) return {Stop::Reason::kDied};
    if (is_interrupted_.exchange(false)) return {Stop::Reason::kInterrupted};
    const Stop stop = run_either_way(registers);
    if (stop.reason != Stop::Reason::kInterrupted) return stop;
  }
}

Stop GuestThread::run_either_way(Registers& registers) {
  if (lone_calls_ >= trial_) {
    lone_calls_ = 0;
    chauffeur_ = Chauffeur::hire(chauffeurs_, runner_);
  }
  if (chauffeur_) {
    const auto stop = chauffeur_->is_worthwhile() ? chauffeur_->run(registers) : std::nullopt;
    if (stop) return *stop;
    dismiss_chauffeur();
    return {Stop::Reason::kInterrupted};
  }
  const Stop stop = runner_.run(registers);
  // A kernel's calls mostly wait for a guest.
  if (stop.took_shortcut && runner_.memory().rank() == Rank::kGuest)
    lone_calls_ = runner_.vcpus().has_processors_for(2) ? lone_calls_ + 1 : 0;
  return stop;
}

void GuestThread::dismiss_chauffeur() {
  trial_ = chauffeur_->has_paid() ? kShortestTrial : std::min(2 * trial_, kLongestTrial);
  chauffeur_.reset();
}

void GuestThread::interrupt() {
  is_interrupted_ = true;
  runner_.interrupt();
}

void GuestThread::save_fp(FpState& state) {
  if (chauffeur_) chauffeur_->halt();
  runner_.save_fp(state);
}

void GuestThread::load_fp(const FpState& state) {
  if (chauffeur_) chauffeur_->halt();
  runner_.load_fp(state);
}

}  // namespace cordon::kvm
