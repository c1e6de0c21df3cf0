// What a family of sockets implements.
#pragma once

#include <sys/socket.h>

#include <memory>

#include "sentry/kernel/credentials.h"
#include "sentry/mm/cursor_values.h"
#include "sentry/socket/ancillary.h"

namespace cordon::sentry {

class Parcel;

inline constexpr uint32_t kMaxListenBacklog = 4096;  // net.core.somaxconn

// A sockaddr as the guest spells it, and no longer than it says. Empty: none.
using SocketAddress = ByteString;

// The arguments of the socket call.
struct SocketKind {
  [[nodiscard]] bool is_internet() const { return family == AF_INET || family == AF_INET6; }

  int32_t family;
  int32_t type;
  int32_t protocol;
};

// In both of these, `flags` are the call's, with MSG_DONTWAIT added for a non-blocking file. One
// object serves all the attempts of a call.
struct Outgoing {
  uint32_t flags = 0;
  SocketAddress destination;
  Ancillary ancillary;  // The socket takes the files out when it has sent them.
};

struct Incoming {
  uint32_t flags = 0;
  bool wants_origin = false;
  SocketAddress origin;
  Ancillary ancillary;
  size_t cut_off = 0;     // The bytes of a datagram that did not fit.
  bool is_fault = false;  // It came from the error queue.
};

// The options of level SOL_SOCKET that are only stored, for the family to act on.
struct SocketOptions {
  static constexpr uint32_t kDefaultBufferSize = 212'992;  // Also the most that may be asked for.

  static constexpr uint64_t bit(int32_t option) { return uint64_t{1} << option; }
  [[nodiscard]] bool has(int32_t option) const { return (switches & bit(option)) != 0; }
  [[nodiscard]] bool wants_timestamps() const { return has(SO_TIMESTAMP) || has(SO_TIMESTAMPNS); }

  uint64_t switches = 0;  // A `bit` for each option that is only on or off.
  uint32_t send_buffer = kDefaultBufferSize;
  bool is_send_buffer_chosen = false;
  uint32_t receive_buffer = kDefaultBufferSize;
  uint32_t receive_low_water = 1;
  int32_t priority = 0;
  int32_t mark = 0;
  Linger linger;
  std::optional<Duration> send_timeout;
  std::optional<Duration> receive_timeout;
};

// EINVAL if the guest gave too few bytes.
template <Plain T>
Result<T> option_value(const Source& value) {
  if (value.remaining() < sizeof(T)) return Errno{EINVAL};
  return peek_value<T>(value);
}

// A socket's file, as listings show it. A connection has none until it is accepted.
struct SocketIdentity {
  uint64_t inode = 0;
  Uid owner = 0;
};

// One endpoint. It is apart from its File, since a connection exists before it is accepted and a
// peer may refer to it after it is closed. Like files, sockets never block: they fail with EAGAIN,
// and notify `changes` when it is worth trying again.
class Socket : public std::enable_shared_from_this<Socket> {
 public:
  explicit Socket(SocketKind kind) : kind_(kind) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  virtual ~Socket() = default;

  [[nodiscard]] const SocketKind& kind() const { return kind_; }
  [[nodiscard]] bool is_stream() const { return kind_.type == SOCK_STREAM; }
  [[nodiscard]] const SocketOptions& options() const { return options_; }
  WaitQueue& changes() { return changes_; }
  // Fails with the error that is pending, if any, which then no longer is.
  Result<void> take_error();
  void set_error(Errno error);

  [[nodiscard]] const SocketIdentity& identity() const { return identity_; }
  virtual void identify(SocketIdentity identity) { identity_ = identity; }

  // The last reference to its file has gone. Never waits.
  virtual void close() = 0;
  // Comes before that if `task` closed the last descriptor. Waits as SO_LINGER asks.
  virtual void linger(Task& /*task*/) {}
  virtual Events poll() = 0;

  // `permissions` are those of the socket's inode, which pass to a file that this makes.
  virtual Result<void> bind(Task& task, const SocketAddress& address, uint32_t permissions) = 0;
  // After EAGAIN, a blocking caller tries again at each kWritable. After EINPROGRESS or EALREADY it
  // tries `finish_connecting` instead, which gives EAGAIN until there is a result.
  virtual Result<void> connect(Task& task, const SocketAddress& address) = 0;
  virtual Result<void> finish_connecting() { return {}; }
  // `how` is SHUT_RD, SHUT_WR or SHUT_RDWR.
  virtual Result<void> shutdown(int32_t how) = 0;
  [[nodiscard]] virtual SocketAddress local_address() const = 0;
  [[nodiscard]] virtual Result<SocketAddress> peer_address() const = 0;
  // What accept reports, even of a connection that has been reset since.
  [[nodiscard]] virtual Result<SocketAddress> caller_address() const { return peer_address(); }

  // EOPNOTSUPP unless overridden. `pair_with` is given a new socket of the same kind.
  virtual Result<void> pair_with(const Task& task, Socket& other);
  virtual Result<void> listen(Task& task, uint32_t backlog);
  virtual Result<std::shared_ptr<Socket>> accept(bool may_wait);
  [[nodiscard]] virtual bool is_listening() const { return false; }

  // These return how far they moved the cursor. A stream gives 0 at its end, and also when what
  // comes next may not be joined to what `message` has already.
  virtual Result<size_t> send(Task& task, Source& source, Outgoing& message) = 0;
  virtual Result<size_t> receive(Task& task, Sink& sink, Incoming& message) = 0;

  // These handle SOL_SOCKET. A family overrides them to add its own levels.
  virtual Result<void> set_option(Task& task, int32_t level, int32_t name, const Source& value);
  virtual Result<ByteString> get_option(int32_t level, int32_t name);
  [[nodiscard]] virtual Sender peer_credentials() const { return {}; }

  // The ioctls that give a number, or ENOTTY. FIONREAD and SIOCOUTQ come from the two below.
  [[nodiscard]] virtual Result<size_t> measure(uint32_t request) const;
  [[nodiscard]] virtual Result<size_t> bytes_to_read() const = 0;
  [[nodiscard]] virtual size_t bytes_unsent() const = 0;

  // Visits the files that only a holder of this socket can receive.
  virtual void for_each_parcel(FunctionRef<void(Parcel&)> /*visit*/) {}

 protected:
  [[nodiscard]] bool has_error() const { return error_.code != 0; }
  // Unlike `set_error`, tells nobody.
  void replace_error(Errno error) { error_ = error; }
  // Adds the message that SO_TIMESTAMP or SO_TIMESTAMPNS asks for, given that one of them does.
  void add_timestamp(Duration realtime, Ancillary& ancillary) const;

  SocketOptions options_;

 private:
  Result<void> set_number(const Credentials& who, int32_t name, int32_t number);
  Result<int32_t> get_number(int32_t name);

  SocketKind kind_;
  SocketIdentity identity_;
  WaitQueue changes_;
  Errno error_;
};

using SocketRef = std::shared_ptr<Socket>;

// EAFNOSUPPORT for a family that Cordon does not have.
Result<SocketRef> create_socket(Task& task, SocketKind kind);

}  // namespace cordon::sentry
