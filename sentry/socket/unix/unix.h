#pragma once

#include "sentry/socket/network.h"
#include "sentry/socket/socket.h"

namespace cordon::sentry {

inline constexpr size_t kMaxQueuedDatagrams = 512;  // net.unix.max_dgram_qlen, as systemd sets it.

Result<SocketRef> create_unix_socket(const Task& task, SocketKind kind);

// A row of /proc/net/unix.
struct UnixListing {
  int32_t type = 0;
  bool is_listening = false;
  bool is_connected = false;
  bool receive_shut = false;
  bool send_shut = false;
  std::string name;         // An abstract one begins with NUL.
  uint64_t inode = 0;       // 0 until it is accepted.
  uint64_t peer_inode = 0;  // Also 0 if the peer has been closed.
  Uid owner = 0;
  size_t unread = 0;  // For a listener: the connections that wait,
  size_t unsent = 0;  // and its backlog.
};

// Those that have not been closed, oldest first.
void list_unix_sockets(const Network& network, FunctionRef<void(const UnixListing&)> visit);

}  // namespace cordon::sentry
