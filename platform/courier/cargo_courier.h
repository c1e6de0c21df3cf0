#pragma once

#include "platform/base/cargo.h"
#include "platform/platform.h"

namespace cordon::platform {

// The sentry's end of a Cargo. The parcels' bytes stay there, where the guest may be able to change
// them as it could the memory that they stand for. Only their places are copied and checked.
class CargoCourier final : public Courier {
 public:
  explicit CargoCourier(Cargo& cargo) : cargo_(cargo) {}

  // At each stop, and before each run.
  void take_inputs(bool is_syscall);
  void hand_over_outputs();

  void expect(const InputTable& table) override;
  bool fetch(Address from, MutableBytes into) override;
  bool send(Address to, Bytes from) override;
  void settle(GuestBytes& memory, Range range) override;
  void forget_inputs() override { input_count_ = 0; }

 private:
  [[nodiscard]] MutableBytes contents(const Parcel& parcel) const;
  [[nodiscard]] bool is_on_its_way(Range range) const;

  Cargo& cargo_;
  decltype(Cargo::Manifest::inputs) inputs_{};
  decltype(Cargo::Manifest::outputs) outputs_{};
  size_t input_count_ = 0;
  size_t output_count_ = 0;
  uint32_t used_ = 0;  // Of the cargo.
};

}  // namespace cordon::platform
