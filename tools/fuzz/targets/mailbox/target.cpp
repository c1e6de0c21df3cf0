// A guest thread's mailbox on the seccomp platform. All of it is hostile: the guest writes it
// while it runs, and its other threads do between any two of the sentry's calls.
//
// The first byte chooses the CPU's FP features. The rest is a series of those calls on the real
// GuestThread, each with the guest's writes. Whatever they are:
//   - a Stop has a known reason, and a fault has one of the five signals that a CPU can cause;
//   - the guest is resumed with the sentry's registers, and its FP state if it gave one;
//   - a saved FP state is loadable, this CPU loads it, and it can be marked for a signal frame;
//   - it is the initial state or bytes of the mailbox, and nothing else of the sentry's;
//   - the courier reads and writes nothing but the mailbox's cargo, and delivers only what was
//   sent;
//   - a wait for the baton ends only when the baton says so.
#include <linux/audit.h>

#include <algorithm>

#include "platform/base/cursor.h"
#include "platform/seccomp/guest_thread.h"
#include "sentry/abi/signal.h"

namespace cordon::fuzz {
namespace {

using platform::Stop;
using stub::Mailbox;

constexpr auto kFaultSignals = sentry::SignalSet::of({SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP});

constexpr uint64_t kBuffers = 0x10000;

MutableBytes bytes_in(Mailbox& mailbox) { return std::as_writable_bytes(std::span(&mailbox, 1)); }

template <Plain T>
bool same(const T& one, const T& other) {
  return std::memcmp(&one, &other, sizeof one) == 0;
}

FpLayout choose_layout(uint8_t choice) {
  static const FpLayout whole = FpLayout::detect();
  constexpr uint32_t kWithSse = offsetof(FpState, extended);
  if (choice % 3 == 0) return whole;
  if (choice % 3 == 1) return {FpState::kLegacyFeatures, kWithSse, whole.mxcsr_mask & 0xffbf};
  return {whole.features & 7, std::min(whole.size, kWithSse + 256), whole.mxcsr_mask};
}

// Faults if the CPU disagrees with `FpState::loadable`.
void load_on_this_cpu(const FpState& state) {
  // x87, SSE, AVX and AVX-512. Protection keys would take this process's memory away.
  constexpr uint32_t kHarmless = 0xe7;
  FpState own;
  asm volatile("xsave64 %0; xrstor64 %1; xrstor64 %0"
               : "+m"(own)
               : "m"(state), "a"(kHarmless), "d"(0));
}

// Stands for the host process, and does to the mailbox what the input says.
class Guest final : public platform::seccomp::HostProcess {
 public:
  Guest(Cursor& input, Mailbox& mailbox, const FpLayout& layout)
      : HostProcess(0, nullptr, &mailbox), input_(input), mailbox_(mailbox), layout_(layout) {}

  // A few writes, aimed at the parts that the sentry reads.
  void scribble() {
    for (int count = input_.u8() % 8; count > 0; --count) {
      const MutableBytes part = choose_part();
      copy_bytes(part.subspan(input_.u16() % part.size()), input_.take(input_.u8() % 16 + 1));
    }
  }

  bool wait_for_baton(bool may_yield, uint64_t& lateness) override {
    CHECK(stub::holds(mailbox_.baton, stub::kGuest));
    resumed_with = mailbox_.registers;
    was_told_to_load_fp = mailbox_.load_fp != 0;
    const uint8_t deed = input_.u8();
    if (deed == 0xff) return false;
    if (deed < 0xe0) trap(deed);
    scribble();
    try_waiting();
    mailbox_.baton.holder &= stub::kSleeper;
    return HostProcess::wait_for_baton(may_yield, lateness);
  }

  Registers resumed_with{};
  bool was_told_to_load_fp = false;

 private:
  MutableBytes choose_part() {
    const MutableBytes all = bytes_in(mailbox_);
    const MutableBytes frame = all.subspan(mailbox_.trap.fp_offset % all.size());
    const auto in_frame = [&](size_t offset, size_t size) {
      return offset + size <= frame.size() ? frame.subspan(offset, size) : frame;
    };
    switch (input_.u8() % 9) {
      case 7: return mutable_bytes_of(mailbox_.cargo.manifest);
      case 0: return all.first(offsetof(Mailbox, trap));
      case 1: return mutable_bytes_of(mailbox_.trap);
      case 2: return mutable_bytes_of(mailbox_.trap.fp_offset);
      case 3: return mutable_bytes_of(mailbox_.registers);
      case 4: return in_frame(offsetof(FpState, mxcsr), sizeof(uint32_t));
      case 5: return in_frame(offsetof(FpState, features_in_use), 64);
      case 6: return frame;
      default: return all;
    }
  }

  // As the stub would, with a signal frame anywhere, or close to where it no longer fits.
  void trap(uint8_t deed) {
    const uint64_t place = input_.u16();
    mailbox_.trap = {.signal = deed % 2 == 0 ? SIGSYS : deed / 2 % 72,
                     .code = static_cast<int8_t>(input_.u8()),
                     .syscall_number = input_.u8(),
                     .architecture = deed % 4 == 0 ? AUDIT_ARCH_X86_64 : AUDIT_ARCH_I386,
                     .fp_offset = place < sizeof mailbox_
                                      ? place
                                      : sizeof mailbox_ - layout_.size - 8 + place % 16};
    mailbox_.cargo.manifest.input_count = 1;
    mailbox_.cargo.manifest.inputs[0] = {kBuffers, 0, input_.u16()};
    FpState frame{.features_in_use = layout_.features};
    frame.mark(layout_);
    copy_bytes(bytes_in(mailbox_).subspan(mailbox_.trap.fp_offset), bytes_of(frame));
  }

  // The sentry's side of the handoff, but for the sleep that lasts while the guest has the baton.
  void try_waiting() {
    const uint32_t side = mailbox_.baton.holder & ~stub::kSleeper;
    const bool has_come = side == stub::kSentry;
    uint64_t lateness = 0;
    CHECK(stub::wait_awake(mailbox_.baton, stub::kSentry, false, lateness) == has_come);
    if (side != stub::kGuest) CHECK(stub::wait_asleep(mailbox_.baton, stub::kSentry) == has_come);
  }

  Cursor& input_;
  Mailbox& mailbox_;
  const FpLayout& layout_;
};

// Uses a context as a task does.
class Sentry final : platform::GuestBytes {
 public:
  explicit Sentry(Cursor& input) : input_(input), layout_(choose_layout(input.u8())) {}

  void step() {
    switch (input_.u8() % 8) {
      case 4: fetch(); break;
      case 5: send(); break;
      case 6: thread_.courier()->settle(*this, choose_range()); break;
      case 0: run(); break;
      case 1: save_fp(); break;
      case 2: load_fp(); break;
      default: guest_->scribble(); break;
    }
  }

 private:
  Range choose_range() {
    const Address start{kBuffers + input_.u16()};
    return {start, start + input_.u16() % 0x4000};
  }

  void fetch() {
    const Range range = choose_range();
    std::string got(range.size(), '\0');
    if (!thread_.courier()->fetch(range.start, std::as_writable_bytes(std::span(got)))) return;
    CHECK(memmem(&mailbox_->cargo.bytes, sizeof mailbox_->cargo.bytes, got.data(), got.size()) !=
          nullptr);
  }

  void send() {
    const Range range = choose_range();
    const auto before = mailbox_->stack;
    if (thread_.courier()->send(range.start, text_bytes(std::string(range.size(), 's')))) {
      undelivered_ += range.size();
    }
    CHECK(same(before, mailbox_->stack));
  }

  size_t read(Address /*from*/, MutableBytes /*into*/) override { return 0; }
  size_t write(Address to, Bytes from) override {
    CHECK(to.value >= kBuffers && from.size() <= undelivered_);
    undelivered_ -= from.size();
    return from.size();
  }

  void run() {
    const Registers given = registers_;
    undelivered_ = 0;
    const Stop stop = thread_.run(registers_);
    CHECK(same(guest_->resumed_with, given));
    CHECK(guest_->was_told_to_load_fp || !has_loaded_fp_);
    has_loaded_fp_ = false;
    if (stop.reason == Stop::Reason::kDied) return;
    fp_offset_ = mailbox_->trap.fp_offset;

    CHECK(same(registers_, mailbox_->registers));
    CHECK(stop.reason <= Stop::Reason::kInterrupted);
    if (stop.reason == Stop::Reason::kSyscall) {
      CHECK(mailbox_->trap.architecture == AUDIT_ARCH_X86_64);
    } else if (stop.reason == Stop::Reason::kFault) {
      CHECK(kFaultSignals.has(sentry::Signal::from(stop.fault.signal).take()));
    }
  }

  void save_fp() {
    std::ranges::fill(mutable_bytes_of(saved_), std::byte{0xa5});
    thread_.save_fp(saved_);
    CHECK(saved_.loadable(layout_));
    load_on_this_cpu(saved_);
    CHECK(same(saved_, FpState{}) || is_from_mailbox(saved_));

    saved_.mark(layout_);
    CHECK(saved_.loadable(layout_));
  }

  [[nodiscard]] bool is_from_mailbox(const FpState& state) const {
    if (!fp_offset_ || *fp_offset_ > sizeof(Mailbox) - layout_.size) return false;
    FpState expected;
    copy_bytes(mutable_bytes_of(expected), bytes_in(*mailbox_).subspan(*fp_offset_, layout_.size));
    expected.features_in_use &= layout_.features;
    return same(state, expected);
  }

  // With what it last saved, as for a fork or the return from a handler.
  void load_fp() {
    thread_.load_fp(saved_);
    has_loaded_fp_ = true;
    fp_offset_ = offsetof(Mailbox, fp);
    CHECK(
        as_text(bytes_of(mailbox_->fp)).starts_with(as_text(bytes_of(saved_).first(layout_.size))));
  }

  FpState saved_;
  Cursor& input_;
  const FpLayout layout_;
  const std::unique_ptr<Mailbox> mailbox_ = std::make_unique<Mailbox>();
  const std::shared_ptr<Guest> guest_ = std::make_shared<Guest>(input_, *mailbox_, layout_);
  platform::seccomp::YieldPolicy yielding_;
  platform::seccomp::GuestThread thread_{guest_, *mailbox_, layout_, yielding_};
  Registers registers_{.cs = kUserCodeSegment, .ss = kUserStackSegment};
  std::optional<uint64_t> fp_offset_;  // Where the guest said its state is, or the sentry put it.
  size_t undelivered_ = 0;
  bool has_loaded_fp_ = false;  // Since it last ran.
};

}  // namespace
}  // namespace cordon::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cordon::Cursor input(std::as_bytes(std::span(data, size)));
  cordon::fuzz::Sentry sentry(input);
  while (!input.rest().empty()) sentry.step();
  return 0;
}
