// HTTP/1.1 messages as they cross a socket. Beast parses them.
#pragma once

#include <memory>
#include <vector>

#include "tools/cordon/guest/waiting.h"

namespace cordon::serve {

using guest::Answer;
using guest::Deadline;
using guest::Problem;
using guest::Status;

// A peer that takes or gives nothing for so long, in the middle of a message, is given up on.
inline constexpr Duration kPatience = Duration::seconds(60);

// A socket that does not block, and what has been read from it but not yet used.
class Wire {
 public:
  // A wait for input ends early if `abandoned` polls ready.
  explicit Wire(int socket, pollfd abandoned = {.fd = -1})
      : socket_(socket), abandoned_(abandoned) {}

  [[nodiscard]] int socket() const { return socket_; }
  [[nodiscard]] std::string_view pending() const { return std::string_view(input_).substr(used_); }
  void use(size_t size) { used_ += size; }
  // Adds to what is pending. False at the end of the input.
  Answer<bool> fill(Deadline deadline);
  Answer<void> send(std::string_view bytes) const;
  // As one piece of a body that is sent in chunks. An empty one is the last.
  Answer<void> send_chunk(std::string_view bytes) const;

 private:
  int socket_;
  pollfd abandoned_;
  std::string input_;
  size_t used_ = 0;
};

struct Header {
  std::string name;  // In lower case.
  std::string value;
};

struct Head {
  static constexpr uint32_t kMaxSize = 16 * 1024;

  // Empty if there is none.
  [[nodiscard]] std::string header(std::string_view name) const;

  std::string method;  // These two are a request's.
  std::string target;
  uint16_t status = 0;
  std::vector<Header> headers;
  bool is_old = false;  // HTTP/1.0, which has no chunks.
  bool keeps_alive = false;
  bool upgrades = false;
  bool has_body = false;
  std::optional<uint64_t> length;  // If it is stated.
};

// The first line and the headers, which must hold no line ends.
std::string format_head(std::string_view first_line, const std::vector<Header>& headers);
std::string status_line(uint16_t status);

class Message {
 public:
  enum class Kind : uint8_t { kRequest, kResponse, kResponseToHead };

  // Reads as far as the end of its head.
  static Answer<std::unique_ptr<Message>> receive(Wire& wire, Kind kind, Deadline deadline);
  virtual ~Message() = default;

  [[nodiscard]] const Head& head() const { return head_; }
  // The next piece of the body, which is good until the next call. Empty at the end.
  virtual Answer<std::string_view> read_some(Deadline deadline) = 0;
  [[nodiscard]] virtual bool is_read() const = 0;

 protected:
  Head head_;
};

}  // namespace cordon::serve
