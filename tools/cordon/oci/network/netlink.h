// Requests to the kernel about the network namespace that this process was in when it connected.
#pragma once

#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::oci {

// Netlink's list of typed values. Whatever is cut short counts as missing.
class Attributes {
 public:
  explicit Attributes(Bytes bytes) : bytes_(bytes) {}

  // Empty if it is missing.
  [[nodiscard]] Bytes find(uint16_t type) const;
  [[nodiscard]] std::optional<uint32_t> number(uint16_t type) const {
    return load<uint32_t>(find(type));
  }

 private:
  Bytes bytes_;
};

// A fixed header and then attributes; or with no header, the value of a nested attribute.
class NetlinkBody {
 public:
  NetlinkBody() = default;
  explicit NetlinkBody(Bytes front) : bytes_(front.begin(), front.end()) {}

  NetlinkBody& add(uint16_t type, Bytes value);

  [[nodiscard]] Bytes bytes() const { return bytes_; }
  // These two are for a body that is at least as long as its header.
  template <Plain Header>
  [[nodiscard]] Header header() const {
    return load<Header>(bytes_).value_or(Header{});
  }
  template <Plain Header>
  [[nodiscard]] Attributes attributes() const {
    return Attributes(bytes().subspan(std::min(sizeof(Header), bytes_.size())));
  }

 private:
  std::vector<std::byte> bytes_;
};

class Netlink {
 public:
  static Result<Netlink> connect();

  // `type` is an RTM_ constant, and `flags` are NLM_F_ ones.
  Result<void> change(uint16_t type, uint16_t flags, const NetlinkBody& request);
  Result<std::vector<NetlinkBody>> list(uint16_t type, const NetlinkBody& request);

 private:
  struct Answer {
    std::vector<NetlinkBody> items;
    bool is_complete = false;
    bool is_torn = false;  // The list changed while it was read.
  };

  explicit Netlink(UniqueFd socket) : socket_(std::move(socket)) {}

  Result<Answer> ask(uint16_t type, uint16_t flags, const NetlinkBody& request);
  Result<void> take_in(Bytes packet, Answer& answer) const;

  UniqueFd socket_;
  uint32_t sequence_ = 0;
};

}  // namespace cordon::oci
