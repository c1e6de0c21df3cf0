#pragma once

#include "kvm/microvm/monitor/quota.h"
#include "platform/base/bytes.h"

namespace cordon::microvm {

// Bytes of the monitor's own, on their way into or out of the VM. They start as whatever the heap
// held, so pass on only those that have been filled.
class Scratch {
 public:
  // A call that blocks keeps its buffer, so all of them share one quota.
  static Result<Scratch> take(Quota& quota, size_t size) {
    return Scratch(TRY(quota.take(size)), size);
  }

  [[nodiscard]] MutableBytes bytes() const { return {bytes_.get(), size_}; }

 private:
  Scratch(Quota::Share share, size_t size)
      : share_(std::move(share)),
        bytes_(std::make_unique_for_overwrite<std::byte[]>(size)),
        size_(size) {}

  Quota::Share share_;
  std::unique_ptr<std::byte[]> bytes_;
  size_t size_;
};

}  // namespace cordon::microvm
