#pragma once

#include <memory>
#include <span>

#include "platform/seccomp/host_process.h"
#include "platform/seccomp/yield_policy.h"

namespace cordon::platform::seccomp {

// What all stubs of one platform share.
struct Family {
  Platform::Layout layout;
  std::unique_ptr<SlotPool> pool;
  Reaper reaper;
  YieldPolicy yielding;
};

// The sentry's end of a control thread. One caller at a time.
//
// Each call returns only when the host has vouched that the orders are over, or the stub is being
// killed. Until then the descriptors that they name must stay open.
class Controller {
 public:
  static constexpr size_t kMaxOrders = std::tuple_size_v<decltype(stub::OrderPage::list)> - 1;

  static Result<std::unique_ptr<Controller>> create(Family& family);
  Controller(Family& family, std::shared_ptr<SlotLease> slots, Slot pages);
  ~Controller() { kill(); }

  [[nodiscard]] SlotLease& slots() const { return *slots_; }
  [[nodiscard]] Slot pages() const { return pages_; }
  // A claim, where an order may put its output.
  [[nodiscard]] const stub::Report& report() const;
  [[nodiscard]] pid_t pid() const { return process_->pid(); }
  [[nodiscard]] bool is_usable() const { return !killed_ && !process_->is_dead(); }
  void kill();

  // Stops at the first order that fails. The failure is a fact, and its number a claim. ESRCH if
  // the control thread has died.
  Result<void> run(std::span<const stub::Order> orders);
  // Runs `orders`, and then starts a guest thread on the mailbox that is at `address` in the stub.
  Result<std::shared_ptr<HostProcess>> start_thread(std::span<const stub::Order> orders,
                                                    Slot mailbox, uint64_t address);
  // Forks the stub, to be the process behind `child`. That runs `orders`, and then starts a guest
  // thread as above.
  Result<std::shared_ptr<HostProcess>> fork(Controller& child, std::span<const stub::Order> orders,
                                            Slot mailbox, uint64_t address);
  // Starts the first stub, which runs `become_template` and then `orders`.
  Result<void> start_template(const std::function<void()>& become_template,
                              std::span<const stub::Order> orders);

  // From now on guest code can write the report.
  void distrust() { trusted_ = false; }

 private:
  void post(std::span<const stub::Order> orders, const stub::Order& last);
  void wake() const;
  Result<pid_t> await_answer(bool from_child, uint64_t stillborn);
  Result<std::shared_ptr<HostProcess>> await_child(const Controller& owner, stub::Mailbox* mailbox,
                                                   uint64_t stillborn);

  Family& family_;
  std::shared_ptr<SlotLease> slots_;
  Slot pages_;
  std::shared_ptr<HostProcess> process_;
  std::atomic<bool> killed_ = false;
  bool trusted_ = true;
};

}  // namespace cordon::platform::seccomp
