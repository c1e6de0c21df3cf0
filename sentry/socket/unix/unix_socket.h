#pragma once

#include <list>
#include <map>

#include "platform/base/arithmetic.h"
#include "sentry/fs/pipe/byte_queue.h"
#include "sentry/socket/network.h"
#include "sentry/socket/parcel.h"
#include "sentry/socket/socket.h"
#include "sentry/socket/unix/names.h"
#include "sentry/socket/unix/unix.h"

namespace cordon::sentry {

// What the types of AF_UNIX socket share: a name, a peer, and a queue of messages to receive.
//
// A sender writes straight into the receiver's queue. As on Linux, what waits there counts against
// the sender's SO_SNDBUF. Sockets refer to each other freely, and `close` breaks the cycles.
class UnixSocket : public Socket {
 public:
  // A socket with its name and its binding.
  static constexpr uint64_t kCost = kKiB;

  // Where it was made, and by whom.
  struct Home {
    std::shared_ptr<Network> network;
    std::shared_ptr<const landlock::Domain> domain;
  };

  UnixSocket(Home home, int32_t type, Charge charge);
  [[nodiscard]] const Home& home() const { return home_; }
  [[nodiscard]] UnixRealm& realm() const { return home_.network->unix_sockets; }
  ~UnixSocket() override { realm().roll.erase(place_in_roll_); }

  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] virtual UnixListing listing() const;

  void close() override;
  Events poll() override;
  Result<void> bind(Task& task, const SocketAddress& address, uint32_t permissions) override;
  Result<void> shutdown(int32_t how) override;
  [[nodiscard]] SocketAddress local_address() const override { return name_.to_address(); }
  [[nodiscard]] Result<SocketAddress> peer_address() const override;
  Result<void> pair_with(const Task& task, Socket& other) override;
  [[nodiscard]] Sender peer_credentials() const override { return peer_credentials_; }
  [[nodiscard]] Result<size_t> bytes_to_read() const override;
  [[nodiscard]] size_t bytes_unsent() const override { return unread_cost_; }
  void for_each_parcel(FunctionRef<void(Parcel&)> visit) override;

 private:
  friend class UnixConnectionSocket;
  friend class UnixDatagramSocket;
  using Ref = std::shared_ptr<UnixSocket>;

  // A datagram, or what is left of one write to a stream. Its bytes are in `bytes_`.
  struct Message {
    size_t size;
    size_t cost;  // To the sender.
    Ref sender;
    Sender credentials;
    Duration sent_at;  // Zero unless timestamps were wanted.
    std::unique_ptr<Parcel> parcel;
    Charge charge;
  };

  struct Stalled {
    std::weak_ptr<UnixSocket> socket;
    Charge charge;
  };

  // As SO_PEERCRED shows it.
  static Sender identity_of(const Task& task);

  Ref self() { return std::static_pointer_cast<UnixSocket>(shared_from_this()); }
  Result<Ref> find(Task& task, const SocketAddress& address);
  Result<void> bind_automatically();
  Result<void> bind_if_passing_credentials();

  [[nodiscard]] bool has_send_space() const { return unread_cost_ < options_.send_buffer; }
  // Linux calls a socket writable only when most of its buffer is free.
  [[nodiscard]] bool is_writable() const { return 4 * unread_cost_ <= options_.send_buffer; }
  // EAGAIN, and the owner is signalled when there is space.
  Errno await_send_space();
  // EMSGSIZE, a pending error, EPIPE or EAGAIN.
  Result<void> check_can_send_record(size_t size);
  // Queues the next `size` bytes of `source` for `receiver` as one message.
  Result<size_t> deliver(const Task& task, UnixSocket& receiver, Source& source, size_t size,
                         Ancillary& ancillary);

  // Takes a whole message, as all but streams do.
  Result<size_t> receive_record(Sink& sink, Incoming& incoming);
  void stamp(const Message& message, Incoming& incoming) const;
  void describe(const Message& message, Incoming& incoming) const;
  // Drops the first message, whose bytes have gone already.
  void finish_message();
  void discard_messages();

  // EAGAIN, and `sender` hears kWritable when this socket may have room for it.
  Errno stall(UnixSocket& sender);
  void release_stalled();

  Home home_;
  Kernel& kernel_;
  FilesInFlight& in_flight_;
  Charge charge_;
  std::list<const UnixSocket*>::iterator place_in_roll_;
  UnixName name_;
  std::unique_ptr<Binding> binding_;
  Ref peer_;
  Sender peer_credentials_;
  ByteQueue bytes_;
  std::list<Message> messages_;
  size_t unread_cost_ = 0;  // Of what this socket has sent.
  bool awaits_send_space_ = false;
  std::map<uint64_t, Stalled> stalled_;  // By inode number.
  bool receive_shut_ = false;
  bool send_shut_ = false;
  bool closed_ = false;
  bool awaiting_accept_ = false;
};

// SOCK_STREAM and SOCK_SEQPACKET.
class UnixConnectionSocket final : public UnixSocket {
 public:
  using UnixSocket::UnixSocket;

  [[nodiscard]] UnixListing listing() const override;
  void close() override;
  Events poll() override;
  Result<void> connect(Task& task, const SocketAddress& address) override;
  Result<void> shutdown(int32_t how) override;
  Result<void> listen(Task& task, uint32_t backlog) override;
  Result<SocketRef> accept(bool may_wait) override;
  [[nodiscard]] bool is_listening() const override { return listening_; }
  Result<size_t> send(Task& task, Source& source, Outgoing& message) override;
  Result<size_t> receive(Task& task, Sink& sink, Incoming& message) override;
  void for_each_parcel(FunctionRef<void(Parcel&)> visit) override;

 private:
  Result<size_t> send_bytes(const Task& task, Source& source, Outgoing& outgoing);
  Result<size_t> receive_bytes(Sink& sink, Incoming& incoming);
  [[nodiscard]] size_t joinable_bytes(size_t limit, const Incoming& incoming) const;

  bool listening_ = false;
  uint32_t max_backlog_ = 0;
  std::list<std::shared_ptr<UnixConnectionSocket>> backlog_;
};

class UnixDatagramSocket final : public UnixSocket {
 public:
  using UnixSocket::UnixSocket;

  Events poll() override;
  Result<void> connect(Task& task, const SocketAddress& address) override;
  Result<size_t> send(Task& task, Source& source, Outgoing& message) override;
  Result<size_t> receive(Task& task, Sink& sink, Incoming& message) override;

 private:
  [[nodiscard]] bool may_send_to(const UnixSocket& receiver) const;
  [[nodiscard]] bool must_wait_for(const UnixSocket& receiver) const;
  void change_peer(Ref peer);
};

}  // namespace cordon::sentry
