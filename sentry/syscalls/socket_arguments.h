// Socket addresses on their way to and from the guest.
#pragma once

#include "sentry/socket/socket.h"
#include "sentry/syscalls/arguments.h"

namespace cordon::sentry {

inline Result<SocketAddress> read_address(const Task& task, In<std::byte> address, int32_t size) {
  if (size < 0 || size > kMaxSocketAddressSize) return Errno{EINVAL};
  return address.read_array(task, static_cast<size_t>(size));
}

// Copies what fits in the `*size` bytes that the guest offers, and tells it the whole size.
inline Result<void> write_address(const Task& task, const SocketAddress& address,
                                  Out<std::byte> out, InOut<int32_t> size) {
  const int32_t room = TRY(size.in().read(task));
  if (room < 0) return Errno{EINVAL};
  const size_t fitting = std::min(address.size(), static_cast<size_t>(room));
  TRY(out.write_array(task, Bytes(address).first(fitting)));
  return size.out().write(task, static_cast<int32_t>(address.size()));
}

}  // namespace cordon::sentry
