#pragma once

#include <memory>

#include "kvm/platform/runner.h"

namespace cordon::kvm {

// A second host thread, which keeps a guest thread inside the VM while the first answers its calls
// through the mailbox (kvm/vm/shortcut.h). A ride lasts until the guest leaves the VM for anything
// but a page. So a call costs no exit, but it does take a second processor.
class Chauffeur {
 public:
  // Null if no thread can be started.
  static std::unique_ptr<Chauffeur> hire(platform::Host& host, Runner& runner);
  Chauffeur(const Chauffeur&) = delete;
  Chauffeur& operator=(const Chauffeur&) = delete;
  ~Chauffeur();

  // As Runner::run. Nothing if another thread has the mailbox.
  std::optional<platform::Stop> run(Registers& registers);
  // Ends the ride, after which the runner may be used for anything but to run. This and the
  // destructor wait for a kick to take effect, which the guest cannot put off.
  void halt();

  // False once waiting in vain has lately cost more than the exits that were saved.
  [[nodiscard]] bool is_worthwhile() const { return credit_ > 0; }
  // Whether that was otherwise for a good while.
  [[nodiscard]] bool has_paid() const { return has_paid_; }

 private:
  struct Ride;

  Chauffeur(Runner& runner, std::shared_ptr<Ride> ride);

  bool answer(const Registers& registers);
  bool set_off(const Registers& registers);
  platform::Stop await_stop(Registers& registers);

  Runner& runner_;
  std::shared_ptr<Ride> ride_;
  // The call that has been taken from the mailbox, until it is answered or the ride is halted.
  std::optional<Registers> call_;
  int credit_;
  bool has_paid_ = false;
};

}  // namespace cordon::kvm
