#pragma once

#include <mutex>
#include <vector>

#include "platform/seccomp/controller.h"

namespace cordon::platform::seccomp {

// An AddressSpace that is a host address space, with a control thread to change it.
class Stub final : public AddressSpace {
 public:
  Stub(Family& family, std::unique_ptr<Controller> controller);
  ~Stub() override { kill(); }

  Result<void> apply(std::span<const Change> changes) override;
  Result<std::unique_ptr<AddressSpace>> fork() override;
  Result<std::unique_ptr<Context>> create_context() override;
  size_t read(Address from, MutableBytes into) override;
  size_t write(Address to, Bytes from) override;
  Result<bool> compare_exchange(Address word, uint32_t expected, uint32_t desired) override;
  Result<void> residency(Address start, MutableBytes pages) override;
  Result<uint64_t> peak_resident_size() override;
  [[nodiscard]] int32_t host_process() const override { return controller_->pid(); }

 private:
  // A mailbox stays mapped for the life of the stub, and serves one thread after another.
  struct Seat {
    Slot slot;
    uint64_t address;
    bool mapped = false;
    std::weak_ptr<HostProcess> thread;  // Expires once it is reaped and its Context is gone.
  };

  Result<Seat*> find_seat();
  [[nodiscard]] stub::Order map_slot(uint64_t address, uint64_t offset, uint64_t size) const;
  [[nodiscard]] stub::Order order_for(const Change& change) const;
  Result<void> move(const Move& change);
  Result<void> checked(Result<void> result);
  void kill();

  Family& family_;
  std::mutex mutex_;
  std::unique_ptr<Controller> controller_;
  std::vector<Seat> seats_;
  // A fork starts the first thread at once, which saves a round trip.
  std::shared_ptr<HostProcess> first_thread_;
};

}  // namespace cordon::platform::seccomp
