// Reading a netlink request, and writing its answer.
#pragma once

#include <list>
#include <vector>

#include "platform/base/budget.h"
#include "platform/base/bytes.h"
#include "sentry/abi/netlink.h"

namespace cordon::sentry::netlink {

// Messages and attributes start at multiples of this.
inline constexpr size_t kAlignment = 4;

// A view of one message in the sentry's copy of what was sent.
struct Request {
  // The first in `bytes`. Linux ignores all from the first that has an impossible size.
  static std::optional<Request> parse(Bytes bytes);

  [[nodiscard]] bool is_dump() const;
  // 0 if there is not even that.
  [[nodiscard]] uint8_t family() const { return load<uint8_t>(payload).value_or(0); }

  // The struct at the front of the payload. EINVAL if it is cut short.
  template <Plain Body>
  [[nodiscard]] Result<Body> body() const {
    if (const auto front = load<Body>(payload)) return *front;
    return Errno{EINVAL};
  }

  // The value of an attribute among those that follow a `Body`.
  template <Plain Body>
  [[nodiscard]] std::optional<Bytes> attribute(uint16_t type) const {
    return find_attribute(sizeof(Body), type);
  }
  template <Plain Body>
  [[nodiscard]] std::optional<uint32_t> number(uint16_t type) const {
    return load<uint32_t>(attribute<Body>(type).value_or(Bytes()));
  }

  NetlinkHeader header;
  Bytes payload;
  // NETLINK_GET_STRICT_CHK. Only then is a dump's body a filter: old programs leave junk in it.
  bool is_strict = false;

 private:
  [[nodiscard]] std::optional<Bytes> find_attribute(size_t offset, uint16_t type) const;
};

// One message of an answer: a struct, and then attributes.
class Message {
 public:
  template <Plain Body>
  Message(uint16_t type, const Body& body) : type_(type) {
    append(bytes_of(body));
  }

  // Adds `bytes` as they are, and padding.
  void append(Bytes bytes);
  void add_bytes(uint16_t attribute, Bytes value);
  void add_text(uint16_t attribute, std::string_view text);
  template <Plain T>
  void add(uint16_t attribute, const T& value) {
    add_bytes(attribute, bytes_of(value));
  }

  [[nodiscard]] uint16_t type() const { return type_; }
  [[nodiscard]] Bytes payload() const { return payload_; }

 private:
  uint16_t type_;
  std::vector<std::byte> payload_;
};

struct Datagram {
  std::vector<std::byte> bytes;
  Charge charge;
};

// The datagrams that answer one request. They are charged as they grow, and stop growing when that
// fails.
class Answer {
 public:
  Answer(Budget& budget, uint32_t sequence, uint32_t port)
      : budget_(budget), header_{.sequence = sequence, .port = port} {}

  // Adds a message in a datagram of its own.
  void reply(const Message& message, uint16_t flags = 0);
  // Adds a message of a dump, which may share its datagram.
  void list(const Message& message);
  void end_dump();
  void clear() { datagrams_.clear(); }

  // ENOBUFS if anything was left out.
  Result<std::list<Datagram>> take();

 private:
  void write(const Message& message, uint16_t flags, bool joins_last);

  Budget& budget_;
  NetlinkHeader header_;
  std::list<Datagram> datagrams_;
  bool is_whole_ = true;
};

}  // namespace cordon::sentry::netlink
