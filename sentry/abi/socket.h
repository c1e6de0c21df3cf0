#pragma once

#include "sentry/abi/types.h"

namespace cordon::sentry {

// The size of a sockaddr_storage.
inline constexpr int32_t kMaxSocketAddressSize = 128;

struct MessageHeader {
  // What recvmsg writes back, apart from the size of the name.
  struct Tail {
    uint64_t control_size = 0;
    uint32_t flags = 0;
    uint32_t padding = 0;
  };

  Address name;
  int32_t name_size = 0;
  uint32_t padding = 0;
  Address iovecs;
  uint64_t iovec_count = 0;
  Address control;
  Tail tail;
};
static_assert(sizeof(MessageHeader) == 56);

// An element of the array of sendmmsg and recvmmsg.
struct BatchedMessage {
  MessageHeader header;
  uint32_t transferred = 0;
  uint32_t padding = 0;
};
static_assert(sizeof(BatchedMessage) == 64);

struct ControlHeader {
  uint64_t size = 0;  // With this header, but without the padding that follows the data.
  int32_t level = 0;
  int32_t type = 0;
};
static_assert(sizeof(ControlHeader) == 16);

// Linux's ucred.
struct PeerCredentials {
  Pid pid;
  Uid uid = kNoId;
  Gid gid = kNoId;

  bool operator==(const PeerCredentials&) const = default;
};
static_assert(sizeof(PeerCredentials) == 12);

struct Linger {
  int32_t enabled = 0;
  int32_t seconds = 0;
};

}  // namespace cordon::sentry
