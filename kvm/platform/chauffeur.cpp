#include "kvm/platform/chauffeur.h"

#include <algorithm>
#include <mutex>

namespace cordon::kvm {
namespace {

using platform::Stop;
using shortcut::Mailbox;

constexpr int kWorthOfAnExit = 4;
constexpr int kFirstCredit = 48;
constexpr int kMaxCredit = 192;
constexpr int kCostOfSettingOff = 1;
constexpr int kCostOfCrowding = 8;
constexpr int kCostOfWaking = 8;
constexpr int kCostOfWaitingInVain = 20;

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

Stop stop_for_call(const Registers& registers) {
  return {.reason = Stop::Reason::kSyscall,
          .syscall_number = static_cast<int32_t>(registers.rax),
          .took_shortcut = true};
}

}  // namespace

// What the two threads share. During kUnderWay, `registers` and `stop` are the chauffeur's, and
// `mailbox` is borrowed. The passenger holds `mutex` to be sure that it still is.
struct Chauffeur::Ride {
  enum class Stage { kOver, kUnderWay, kDismissed };

  void drive(Runner& runner) {
    const auto has_orders = [&] { return !is_over(); };
    for (;;) {
      spin_until(has_orders);
      while (!has_orders()) chauffeur->park(Duration::forever());
      if (stage == Stage::kDismissed) return;
      stop = runner.run(registers);
      arrive(runner.memory());
      passenger->wake();
    }
  }
  // The mailbox is not kept through a long call, since other threads may want it.
  void arrive(VirtualMemory& memory) {
    const std::lock_guard lock(mutex);
    has_missed_answer = false;
    if (stop.reason != Stop::Reason::kDied && shortcut::is_waiting(registers)) {
      has_missed_answer = mailbox->state != Mailbox::kAsked;
      registers = mailbox->read_call();
      stop = stop_for_call(registers);
    }
    mailbox->is_attended = 0;
    memory.return_mailbox();
    stage = Stage::kOver;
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
  bool has_missed_answer = false;
  std::mutex mutex;
  Mailbox* mailbox = nullptr;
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
  call_.reset();
  if (!ride_->is_over()) runner_.interrupt();
  ride_->sleep_until_over();
}

std::optional<Stop> Chauffeur::run(Registers& registers) {
  if (!call_) {
    if (!set_off(registers)) return std::nullopt;
  } else if (!answer(registers)) {
    halt();
    // That ride may have ended with an interruption that was meant for this run.
    return Stop{Stop::Reason::kInterrupted};
  }
  return await_stop(registers);
}

bool Chauffeur::answer(const Registers& registers) {
  Registers call = std::exchange(call_, std::nullopt).value_or(Registers{});
  const std::lock_guard lock(ride_->mutex);
  if (ride_->is_over()) {
    credit_ -= kCostOfWaitingInVain;
    return false;
  }
  call.rax = registers.rax;
  if (as_text(bytes_of(call)) != as_text(bytes_of(registers))) return false;
  ride_->mailbox->registers.rax = registers.rax;
  ride_->mailbox->state.store(Mailbox::kAnswered, std::memory_order_release);
  credit_ += runner_.vcpus().has_processors_for(0) ? kWorthOfAnExit : -kCostOfCrowding;
  credit_ = std::min(credit_, kMaxCredit);
  has_paid_ |= credit_ == kMaxCredit;
  return true;
}

bool Chauffeur::set_off(const Registers& registers) {
  Mailbox* mailbox = runner_.memory().borrow_mailbox();
  if (mailbox == nullptr) return false;
  credit_ -= kCostOfSettingOff;
  mailbox->state = Mailbox::kEmpty;
  mailbox->is_attended = 1;
  ride_->mailbox = mailbox;
  ride_->registers = registers;
  ride_->order(Ride::Stage::kUnderWay);
  return true;
}

Stop Chauffeur::await_stop(Registers& registers) {
  Mailbox& mailbox = *ride_->mailbox;
  const bool has_come =
      spin_until([&] { return mailbox.state == Mailbox::kAsked || ride_->is_over(); });
  if (const std::lock_guard lock(ride_->mutex); !ride_->is_over()) {
    if (has_come) {
      registers = call_.emplace(mailbox.read_call());
      return stop_for_call(registers);
    }
    mailbox.is_attended = 0;
    credit_ -= kCostOfWaking;
  }
  ride_->sleep_until_over();
  // The answer is still in `registers`.
  if (ride_->has_missed_answer) return {Stop::Reason::kInterrupted};
  registers = ride_->registers;
  return ride_->stop;
}

}  // namespace cordon::kvm
