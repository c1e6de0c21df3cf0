#include "kvm/platform/chauffeur.h"

#include <algorithm>

#include "platform/base/defer.h"

namespace cordon::kvm {
namespace {

using platform::Stop;
using shortcut::Mailbox;

constexpr int kFirstCredit = 12;
constexpr int kMaxCredit = 48;
constexpr int kCostOfCrowding = 2;
constexpr int kCostOfWaking = 2;
constexpr int kCostOfWaitingInVain = 5;

// It never yields, since beside a busy process that could lose a whole time slice.
template <class Condition>
bool spin_until(Condition has_come) {
  const uint64_t start = __builtin_ia32_rdtsc();
  while (!has_come()) {
    if (__builtin_ia32_rdtsc() - start > SHORTCUT_PATIENCE_TICKS) return false;
    __builtin_ia32_pause();
  }
  return true;
}

}  // namespace

// What the two threads share. `registers` and `stop` are the chauffeur's during kUnderWay.
struct Chauffeur::Ride {
  enum class Stage { kOver, kUnderWay, kDismissed };

  void drive(Runner& runner) {
    const auto has_orders = [&] { return !is_over(); };
    for (;;) {
      spin_until(has_orders);
      while (!has_orders()) chauffeur->park(Duration::forever());
      if (stage == Stage::kDismissed) return;
      stop = runner.run(registers);
      stage = Stage::kOver;
      passenger->wake();
    }
  }
  void order(Stage next) {
    stage = next;
    chauffeur->wake();
  }
  [[nodiscard]] bool is_over() const { return stage == Stage::kOver; }
  void sleep_until_over() const {
    while (!is_over()) passenger->park(Duration::forever());
  }

  std::unique_ptr<platform::Parker> chauffeur;
  std::unique_ptr<platform::Parker> passenger;
  std::atomic<Stage> stage = Stage::kOver;
  Registers registers{};
  Stop stop{};
};

std::unique_ptr<Chauffeur> Chauffeur::hire(platform::Host& host, Runner& runner) {
  auto ride = std::make_shared<Ride>();
  ride->chauffeur = host.create_parker();
  ride->passenger = host.create_parker();
  // It touches the runner only during a ride.
  if (!host.start_thread([ride, &runner] { ride->drive(runner); }).ok()) return nullptr;
  return std::unique_ptr<Chauffeur>(new Chauffeur(runner, std::move(ride)));
}

Chauffeur::Chauffeur(Runner& runner, std::shared_ptr<Ride> ride)
    : runner_(runner), ride_(std::move(ride)), credit_(kFirstCredit) {
  runner_.set_chauffeured(true);
}

Chauffeur::~Chauffeur() {
  halt();
  ride_->order(Ride::Stage::kDismissed);
  runner_.set_chauffeured(false);
}

// The guest is waiting in a call that has been taken, so where it stops is of no interest.
void Chauffeur::halt() {
  if (mailbox_ == nullptr) return;
  if (!ride_->is_over()) runner_.interrupt();
  ride_->sleep_until_over();
  mailbox_ = nullptr;
  runner_.memory().return_mailbox();
}

std::optional<Stop> Chauffeur::run(Registers& registers) {
  if (mailbox_ == nullptr) {
    if (!set_off(registers)) return std::nullopt;
  } else if (!answer(registers)) {
    halt();
    // That ride may have ended with an interruption that was meant for this run.
    return Stop{Stop::Reason::kInterrupted};
  }
  return await_stop(registers);
}

bool Chauffeur::answer(const Registers& registers) {
  if (ride_->is_over()) {
    credit_ -= kCostOfWaitingInVain;
    return false;
  }
  call_.rax = registers.rax;
  if (as_text(bytes_of(call_)) != as_text(bytes_of(registers))) return false;
  mailbox_->registers.rax = registers.rax;
  mailbox_->state.store(Mailbox::kAnswered, std::memory_order_release);
  credit_ += runner_.vcpus().has_processors_for(0) ? 1 : -kCostOfCrowding;
  credit_ = std::min(credit_, kMaxCredit);
  has_paid_ |= credit_ == kMaxCredit;
  return true;
}

bool Chauffeur::set_off(const Registers& registers) {
  mailbox_ = runner_.memory().borrow_mailbox();
  if (mailbox_ == nullptr) return false;
  mailbox_->state = Mailbox::kEmpty;
  mailbox_->is_attended = 1;
  ride_->registers = registers;
  ride_->order(Ride::Stage::kUnderWay);
  return true;
}

Stop Chauffeur::await_stop(Registers& registers) {
  const auto has_asked = [&] { return mailbox_->state == Mailbox::kAsked; };
  if (!spin_until([&] { return has_asked() || ride_->is_over(); })) {
    mailbox_->is_attended = 0;
    credit_ -= kCostOfWaking;
    ride_->sleep_until_over();
  }
  if (!ride_->is_over()) return take_call(registers);

  const Defer end_ride([&] { halt(); });
  if (ride_->stop.reason == Stop::Reason::kDied || !shortcut::is_waiting(ride_->registers)) {
    registers = ride_->registers;
    return ride_->stop;
  }
  // If it has not asked again, it has missed the answer, which is still in `registers`.
  return has_asked() ? take_call(registers) : Stop{Stop::Reason::kInterrupted};
}

Stop Chauffeur::take_call(Registers& registers) {
  registers = call_ = mailbox_->read_call();
  return {.reason = Stop::Reason::kSyscall,
          .syscall_number = static_cast<int32_t>(call_.rax),
          .took_shortcut = true};
}

}  // namespace cordon::kvm
