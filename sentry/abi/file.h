// The structs of the file calls.
#pragma once

#include <array>

#include "sentry/abi/time.h"
#include "sentry/abi/types.h"

namespace cordon::sentry {

struct Stat {
  uint64_t device = 0;
  uint64_t number = 0;
  uint64_t links = 0;
  uint32_t mode = 0;
  Uid uid = 0;
  Gid gid = 0;
  uint32_t padding = 0;
  uint64_t represented_device = 0;
  uint64_t size = 0;
  uint64_t block_size = 0;
  uint64_t blocks = 0;
  Timespec accessed;
  Timespec modified;
  Timespec changed;
  std::array<uint64_t, 3> unused{};
};
static_assert(sizeof(Stat) == 144);

struct Statx {
  struct Device {
    uint32_t major_number = 0;
    uint32_t minor_number = 0;
  };

  uint32_t mask = 0;
  uint32_t block_size = 0;
  uint64_t attributes = 0;
  uint32_t links = 0;
  Uid uid = 0;
  Gid gid = 0;
  uint16_t mode = 0;
  uint16_t padding = 0;
  uint64_t number = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;
  uint64_t attributes_mask = 0;
  // Linux has 32 bits of nanoseconds and 32 of zeros, which comes to the same.
  Timespec accessed;
  Timespec born;
  Timespec changed;
  Timespec modified;
  Device represented_device;
  Device device;
  uint64_t mount_id = 0;
  std::array<uint64_t, 13> unused{};
};
static_assert(sizeof(Statx) == 256);

struct Statfs {
  uint64_t magic = 0;
  uint64_t block_size = 0;
  uint64_t blocks = 0;
  uint64_t free_blocks = 0;
  uint64_t available_blocks = 0;
  uint64_t files = 0;
  uint64_t free_files = 0;
  uint64_t id = 0;
  uint64_t max_name_size = 0;
  uint64_t fragment_size = 0;
  uint64_t flags = 0;
  std::array<uint64_t, 4> unused{};
};
static_assert(sizeof(Statfs) == 120);

// How a record of getdents or getdents64 starts. Its size follows, in 16 bits.
struct DirentStart {
  uint64_t number;
  uint64_t next_position;
};

struct Flock {
  int16_t type = 0;
  int16_t whence = 0;
  uint32_t padding = 0;
  int64_t start = 0;
  int64_t length = 0;
  Pid pid;
  uint32_t end_padding = 0;
};
static_assert(sizeof(Flock) == 32);

// For F_SETOWN_EX and F_GETOWN_EX.
struct FileOwner {
  int32_t kind = 0;
  Pid id;
};

// For openat2.
struct OpenHow {
  uint64_t flags = 0;
  uint64_t mode = 0;
  uint64_t resolve = 0;
};
static_assert(sizeof(OpenHow) == 24);

// For setxattrat and getxattrat.
struct XattrArguments {
  Address value;
  uint32_t size = 0;
  uint32_t flags = 0;
};

// For ustat.
struct DeviceUsage {
  uint64_t free_blocks = 0;
  uint64_t free_files = 0;
  std::array<uint64_t, 2> unused{};
};

// Linux's iocb.
struct IoRequest {
  uint64_t data;
  uint32_t key;
  uint32_t transfer_flags;
  uint16_t operation;
  int16_t priority;
  Fd fd;
  Address buffer;
  uint64_t size;
  int64_t offset;
  uint64_t reserved;
  uint32_t flags;
  Fd counter;
};
static_assert(sizeof(IoRequest) == 64);

struct IoEvent {
  uint64_t data;
  Address request;
  int64_t result;
  int64_t second_result = 0;
};

struct Utimbuf {
  int64_t accessed = 0;
  int64_t modified = 0;
};

}  // namespace cordon::sentry
