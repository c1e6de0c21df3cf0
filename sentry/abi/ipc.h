// The structs of System V's IPC and of POSIX's message queues.
#pragma once

#include <array>

#include "sentry/abi/types.h"

namespace cordon::sentry {

struct IpcPermissions {
  int32_t key = 0;
  Uid uid = 0;
  Gid gid = 0;
  Uid creator_uid = 0;
  Gid creator_gid = 0;
  uint32_t mode = 0;
  uint32_t sequence = 0;
  std::array<uint32_t, 5> unused{};
};
static_assert(sizeof(IpcPermissions) == 48);

struct SegmentStatus {
  IpcPermissions permissions;
  uint64_t size = 0;
  int64_t attached_at = 0;
  int64_t detached_at = 0;
  int64_t changed_at = 0;
  Pid creator;
  Pid last_user;
  uint64_t attachments = 0;
  std::array<uint64_t, 2> unused{};
};
static_assert(sizeof(SegmentStatus) == 112);

struct SegmentLimits {
  uint64_t max_size = 0;
  uint64_t min_size = 0;
  uint64_t max_count = 0;
  uint64_t max_attachments = 0;
  uint64_t max_pages = 0;
  std::array<uint64_t, 4> unused{};
};

struct SegmentUsage {
  int32_t count = 0;
  uint32_t padding = 0;
  uint64_t pages = 0;
  uint64_t resident_pages = 0;
  std::array<uint64_t, 3> swapping{};
};

struct SemaphoreSetStatus {
  IpcPermissions permissions;
  int64_t operated_at = 0;
  uint64_t padding = 0;
  int64_t changed_at = 0;
  uint64_t more_padding = 0;
  uint64_t count = 0;
  std::array<uint64_t, 2> unused{};
};
static_assert(sizeof(SemaphoreSetStatus) == 104);

// SEM_INFO has the numbers of sets and of semaphores in two of these.
struct SemaphoreLimits {
  int32_t map;
  int32_t max_sets;
  int32_t max_total;
  int32_t max_undo_lists;
  int32_t max_in_set;
  int32_t max_operations;
  int32_t max_undo_entries;
  int32_t undo_size_or_sets;
  int32_t max_value;
  int32_t max_adjustment_or_total;
};

struct SemaphoreOperation {
  uint16_t index;
  int16_t change;
  uint16_t flags;
};

struct MessageQueueStatus {
  IpcPermissions permissions;
  int64_t sent_at = 0;
  int64_t received_at = 0;
  int64_t changed_at = 0;
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t capacity = 0;
  Pid last_sender;
  Pid last_receiver;
  std::array<uint64_t, 2> unused{};
};
static_assert(sizeof(MessageQueueStatus) == 120);

// MSG_INFO has the numbers of queues, messages and bytes in three of these.
struct MessageLimits {
  int32_t pool_or_queues;
  int32_t map_or_messages;
  int32_t max_size;
  int32_t capacity;
  int32_t max_queues;
  int32_t piece_size;
  int32_t headers_or_bytes;
  uint32_t pieces;
};

// Linux's mq_attr.
struct QueueAttributes {
  int64_t flags = 0;
  int64_t capacity = 0;
  int64_t message_size = 0;
  int64_t count = 0;
  std::array<int64_t, 4> unused{};
};
static_assert(sizeof(QueueAttributes) == 64);

}  // namespace cordon::sentry
