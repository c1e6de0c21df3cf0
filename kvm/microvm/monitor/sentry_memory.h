// The monitor's only way to the memory of the sentry.
#pragma once

#include "platform/platform.h"

namespace cordon::microvm {

// Other threads in the VM may change or unmap any of it at any time. So nothing here yields a
// pointer: the monitor takes a copy, and then checks and uses that.
class SentryMemory {
 public:
  SentryMemory(std::unique_ptr<platform::AddressSpace> space, Range bounds)
      : space_(std::move(space)), bounds_(bounds) {}

  [[nodiscard]] platform::AddressSpace& space() const { return *space_; }

  // Whether the range could be mapped at all.
  [[nodiscard]] Result<void> check(Address start, uint64_t size) const {
    const std::optional<Range> range = Range::sized(start, size);
    if (size != 0 && !(range && bounds_.contains(*range))) return Errno{EFAULT};
    return {};
  }

  Result<void> copy_in(Address from, MutableBytes into) const {
    TRY(check(from, into.size()));
    if (!into.empty() && space_->read(from, into) != into.size()) return Errno{EFAULT};
    return {};
  }

  Result<void> copy_out(Address to, Bytes from) const {
    TRY(check(to, from.size()));
    if (!from.empty() && space_->write(to, from) != from.size()) return Errno{EFAULT};
    return {};
  }

  template <Plain T>
  Result<T> read(Address from) const {
    T value;
    TRY(copy_in(from, mutable_bytes_of(value)));
    return value;
  }

  template <Plain T>
  Result<void> write(Address to, const T& value) const {
    return copy_out(to, bytes_of(value));
  }

 private:
  std::unique_ptr<platform::AddressSpace> space_;
  Range bounds_;
};

}  // namespace cordon::microvm
