// The control messages that go with a message's data.
#pragma once

#include <optional>
#include <vector>

#include "sentry/abi/socket.h"
#include "sentry/kernel/pids.h"
#include "sentry/vfs/fd_table.h"

namespace cordon::sentry {

using ByteString = std::vector<std::byte>;

template <Plain T>
ByteString to_byte_string(const T& value) {
  const Bytes bytes = bytes_of(value);
  return {bytes.begin(), bytes.end()};
}

struct ControlMessage {
  int32_t level;
  int32_t type;
  ByteString data;
};

// Who is at the other end, as the kernel keeps it.
struct Sender {
  GlobalPid pid;
  Uid uid = kNoId;  // kNoId if nobody is.
  Gid gid = kNoId;

  // For a message that was sent before anyone asked for credentials.
  static Sender nobody();
  [[nodiscard]] PeerCredentials as_seen_by(const Task& viewer) const;
  bool operator==(const Sender&) const = default;
};

struct Ancillary {
  std::vector<FileRef> files;          // SCM_RIGHTS
  std::optional<Sender> credentials;   // SCM_CREDENTIALS
  std::vector<ControlMessage> others;  // For the socket's family to interpret.

  template <Plain T>
  void add(int32_t level, int32_t type, const T& value) {
    others.push_back({level, type, to_byte_string(value)});
  }

  // Parses sendmsg's buffer, and checks that `task` may send what it names.
  static Result<Ancillary> read(const Task& task, Iovec buffer);

  struct Written {
    uint64_t size = 0;
    bool truncated = false;
  };
  // Fills recvmsg's buffer, giving `task` a descriptor for each file that fits.
  Written write(Task& task, Iovec buffer, CloseOnExec close_on_exec) const;
};

}  // namespace cordon::sentry
