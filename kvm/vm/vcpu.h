#pragma once

#include <linux/kvm.h>

#include <atomic>
#include <memory>

#include "kvm/vm/exception.h"
#include "kvm/vm/machine.h"
#include "kvm/vm/system_region.h"

namespace cordon::kvm {

// A virtual CPU that runs ring-3 code. One thread uses it at a time, but any may `kick` it.
class Vcpu {
 public:
  using HostSelectors = std::array<uint16_t, 2>;

  // What a guest thread has apart from its Registers. It stays in the vCPU between runs.
  struct ThreadState {
    FpState fp;
    std::array<kvm_segment, 4> segments = null_segments();  // DS, ES, FS and GS.
    HostSelectors host_selectors{};
    // PKRU. No guest is offered protection keys, but some hosts (PVM) let it write this register.
    uint32_t key_rights = 0;
  };

  // The address space to run in.
  struct View {
    Physical root;
    // The TLB is flushed unless this and the root are those of the last run.
    uint64_t version;
    std::span<const Physical> entries_to_rewrite;
    bool has_badge = false;  // For this run, unless the guest has a use for %ds. See shortcut.h.
    bool has_port =
        false;  // The one that the shortcut uses, which then ends the run as a kick would.
  };

  struct Exit {
    enum class Reason {
      kSyscall,
      kSyscall32,
      kException,
      kKicked,
      kHostFault,   // The guest touched memory that the host could not supply.
      kLostAccess,  // The same, in an instruction that KVM emulated. It cannot be tried again.
      kTurnedBack,  // Kicked on the way in.
      kRefused,     // No CPU can have these registers.
      kBroken,
    };

    Reason reason;
    Exception exception{};

    // If so, the entries were rewritten.
    [[nodiscard]] bool reached_guest() const { return reason < Reason::kTurnedBack; }
  };

  // Kicks are signals.
  static void install_handler();
  static Result<std::unique_ptr<Vcpu>> create(const Machine& machine, SystemRegion& system,
                                              uint32_t index);
  ~Vcpu();

  // Makes the vCPU read the host's own time-stamp counter. Needs Linux 5.16.
  Result<void> share_counter();
  // Whether it still does. On a host whose counter is unstable, KVM undoes that at each request.
  [[nodiscard]] bool shares_counter() const;

  // Any values are safe in `registers`. It leaves there the state in which the guest stopped.
  Exit run(Registers& registers, const View& view);
  // Ends the current run, or else the next. Record the cause first: the kick is forgotten as soon
  // as any run has ended.
  void kick();

  void save(ThreadState& state) const;
  // The FP state is loadable.
  void load(const ThreadState& state);
  void load_fp(const FpState& state);

  [[nodiscard]] bool last_ran_on_this_thread() const;
  // If so, KVM's state is in doubt, and every run ends in kBroken.
  [[nodiscard]] bool ruined() const { return ruined_; }

 private:
  struct Page;

  static std::array<kvm_segment, 4> null_segments();

  Vcpu(UniqueFd fd, const Machine& machine)
      : fd_(std::move(fd)),
        fp_layout_(machine.fp_layout()),
        key_rights_offset_(machine.key_rights_offset()) {}
  Result<void> set_up(const Machine& machine, SystemRegion& system, uint32_t index);
  Result<void> aim_syscalls();
  bool prepare_direct_entry(const Registers& registers, const View& view);
  void prepare_entry(const Registers& registers, const View& view);
  Result<void> enter();
  void replace_data_selector(uint16_t old, const kvm_segment& segment);
  Exit abandon_exit(Registers& registers);
  Exit read_exit(const Result<void>& entered, Registers& registers);
  Exit read_trap(uint64_t door, Registers& registers);

  UniqueFd fd_;
  FpLayout fp_layout_;
  std::optional<uint32_t> key_rights_offset_;
  kvm_run* shared_ = nullptr;  // With KVM. The guest cannot reach it.
  Page* page_ = nullptr;
  Address page_address_;
  kvm_sregs ring0_state_{};
  HostSelectors host_selectors_{};
  std::optional<uint64_t> version_;  // Of the translations that the TLB may hold.
  bool ruined_ = false;
  bool emulates_ring0_ = false;  // As far as is known.
  pid_t process_ = 0;
  std::atomic<pid_t> last_thread_ = 0;
  std::atomic<pid_t> running_thread_ = 0;
};

}  // namespace cordon::kvm
