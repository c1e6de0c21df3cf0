#pragma once

#include "netstack/endpoints/stack.h"

namespace cordon::sentry::netlink {

// The program that selects the sockets of an inet dump: what `ss` makes of "sport = :80". Each step
// tests the socket and jumps forward, and to land exactly on the end is to accept it.
class DiagFilter {
 public:
  // It runs for each socket, under the kernel lock.
  static constexpr size_t kMaxSteps = 256;

  // EINVAL for a step that is unknown, cut short, one too many, or does not lead on to another.
  static Result<DiagFilter> parse(Bytes program);

  [[nodiscard]] bool accepts(const net::Listing& socket) const;

 private:
  // A test of one end of the socket.
  struct Step {
    size_t offset = 0;
    size_t if_false = 0;  // An offset too. If true, the next step follows.
    bool is_remote = false;
    int32_t lowest_port = 0;
    int32_t highest_port = UINT16_MAX;
    std::optional<net::IpRange> addresses;  // The prefix is of all 128 bits.
    std::optional<uint32_t> interface;

    Result<void> read_test(uint8_t code, Bytes operand);
    Result<void> read_host(Bytes operand);
    [[nodiscard]] bool holds_for(const net::Listing& socket) const;
  };

  std::vector<Step> steps_;
  size_t end_ = 0;
};

}  // namespace cordon::sentry::netlink
