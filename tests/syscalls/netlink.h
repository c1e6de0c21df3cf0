// Helpers for the tests of netlink.

#pragma once

#include <arpa/inet.h>

#include <linux/rtnetlink.h>

#include <algorithm>
#include <map>

#include "tests/syscalls/inet.h"

namespace cordon::conformance::netlink {

constexpr uint32_t kSequence = 77;

template <typename T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// What `bytes` lacks is zero.
template <typename T>
T as(const std::string& bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

inline std::string attribute(uint16_t type, const std::string& value) {
  std::string bytes = raw(rtattr{static_cast<uint16_t>(RTA_LENGTH(value.size())), type}) + value;
  bytes.resize(RTA_ALIGN(bytes.size()));
  return bytes;
}

inline std::string request(uint16_t type, uint16_t flags, const std::string& payload) {
  const auto size = static_cast<uint32_t>(NLMSG_LENGTH(payload.size()));
  return raw(nlmsghdr{size, type, static_cast<uint16_t>(NLM_F_REQUEST | flags), kSequence, 0}) +
         payload;
}

inline std::string ip(const char* text) {
  char bytes[16];
  if (inet_pton(AF_INET, text, bytes) == 1) return {bytes, 4};
  EXPECT_EQ(inet_pton(AF_INET6, text, bytes), 1);
  return {bytes, 16};
}

struct Message {
  // Those that follow a `Body`, by type.
  template <typename Body>
  [[nodiscard]] std::map<int, std::string> attributes() const {
    std::map<int, std::string> found;
    for (size_t offset = sizeof(Body); offset < payload.size();) {
      const auto next = as<rtattr>(payload.substr(offset));
      found[next.rta_type] = payload.substr(offset + sizeof next, next.rta_len - sizeof next);
      offset += RTA_ALIGN(next.rta_len);
    }
    return found;
  }
  // As a call's result: the negated errno, or 0.
  [[nodiscard]] long verdict() const {
    const bool has_one = header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE;
    return has_one ? as<int>(payload) : 0;
  }

  nlmsghdr header;
  std::string payload;
};

inline int open_netlink(int protocol = NETLINK_ROUTE) {
  need_private_network();
  return must(sys(SYS_socket, AF_NETLINK, SOCK_RAW, protocol));
}

inline sockaddr_nl name_of(int fd) {
  sockaddr_nl name{};
  socklen_t size = sizeof name;
  must(sys(SYS_getsockname, fd, &name, &size));
  return name;
}

// One datagram, which has to fit in a page.
inline std::vector<Message> receive(int fd) {
  std::string bytes(kPage, 0);
  const long size = must(sys(SYS_recvfrom, fd, bytes.data(), bytes.size(), MSG_TRUNC));
  EXPECT_LE(size, kPage);
  std::vector<Message> messages;
  for (long offset = 0; offset < std::min(size, kPage);) {
    const auto header = as<nlmsghdr>(bytes.substr(offset));
    messages.push_back(
        {header, bytes.substr(offset + sizeof header, header.nlmsg_len - sizeof header)});
    offset += NLMSG_ALIGN(header.nlmsg_len);
  }
  return messages;
}

inline Message ask(int fd, const std::string& question) {
  must(send_bytes(fd, question));
  return receive(fd).at(0);
}

inline std::vector<Message> dump(int fd, uint16_t type, const std::string& payload) {
  must(send_bytes(fd, request(type, NLM_F_DUMP, payload)));
  std::vector<Message> messages;
  while (true) {
    for (const Message& message : receive(fd)) {
      must(message.verdict());
      EXPECT_TRUE(message.header.nlmsg_flags & NLM_F_MULTI);
      EXPECT_EQ(message.header.nlmsg_seq, kSequence);
      EXPECT_EQ(message.header.nlmsg_pid, name_of(fd).nl_pid);
      if (message.header.nlmsg_type == NLMSG_DONE) return messages;
      messages.push_back(message);
    }
  }
}

}  // namespace cordon::conformance::netlink
