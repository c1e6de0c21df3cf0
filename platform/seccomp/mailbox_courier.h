#pragma once

#include "platform/platform.h"
#include "platform/stub/pages.h"

namespace cordon::platform::seccomp {

// The sentry's end of the parcels in a mailbox. Their bytes stay there, where the guest can change
// them as it could the memory that they stand for. Only their places are copied and checked.
class MailboxCourier final : public Courier {
 public:
  explicit MailboxCourier(stub::Mailbox& mailbox) : mailbox_(mailbox) {}

  // At each stop, and before each run.
  void take_inputs(bool is_syscall);
  void hand_over_outputs();

  void expect(const InputTable& table) override;
  bool fetch(Address from, MutableBytes into) override;
  bool send(Address to, Bytes from) override;
  void settle(GuestBytes& memory, Range range) override;
  void forget_inputs() override { input_count_ = 0; }

 private:
  [[nodiscard]] MutableBytes contents(const stub::Parcel& parcel) const;
  [[nodiscard]] bool is_on_its_way(Range range) const;

  stub::Mailbox& mailbox_;
  decltype(stub::Mailbox::inputs) inputs_{};
  decltype(stub::Mailbox::outputs) outputs_{};
  size_t input_count_ = 0;
  size_t output_count_ = 0;
  uint32_t used_ = 0;  // Of the cargo.
};

}  // namespace cordon::platform::seccomp
