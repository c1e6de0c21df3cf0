// One request, and the reply to it.
#pragma once

#include <atomic>
#include <map>

#include "tools/cordon/serve/http/message.h"

namespace cordon::serve {

using Query = std::map<std::string, std::string, std::less<>>;
// As in a=1&b=2. The values of a name that is repeated are joined with commas.
Query parse_query(std::string_view text);

class Exchange {
 public:
  // `on_admission` is for `admit`.
  Exchange(
      Wire& wire, std::unique_ptr<Message> request, std::function<void()> on_admission = [] {});

  // Once its sender is known to be welcome. Until then, its connection may be ended to make room.
  void admit(guest::Holder holder) {
    holder_ = std::move(holder);
    on_admission_();
  }
  // For what is made to answer it. Its own body is counted already.
  [[nodiscard]] guest::Holder holder() const {
    return [this](size_t size) { return holder_(body_size_ + size); };
  }

  [[nodiscard]] const Head& head() const { return request_->head(); }
  [[nodiscard]] std::string_view path() const;
  // Empty if there is none.
  [[nodiscard]] std::string parameter(std::string_view name) const;
  // Polls ready once the client has gone.
  [[nodiscard]] pollfd abandoned() const { return {.fd = wire_.socket(), .events = POLLRDHUP}; }

  // As Message has it. After the first call, another thread may go on with it during the reply.
  Answer<std::string_view> read_some(Deadline deadline = guest::after(kPatience));
  Answer<std::string> read_all(size_t limit);
  // Makes that thread's call fail.
  void stop_reading() const;
  [[nodiscard]] bool is_read() const { return is_read_; }

  // Of the reply. The value holds no line end.
  void add_header(std::string name, std::string value) {
    headers_.push_back({std::move(name), std::move(value)});
  }
  Answer<void> reply(uint16_t status, std::string_view type = "", std::string_view body = "");
  // Or in pieces. A reply that is begun and not finished ends the connection.
  Answer<void> begin(uint16_t status, std::optional<uint64_t> length = std::nullopt);
  Answer<void> write(std::string_view bytes);
  Answer<void> finish();
  // Or with 101, after which the connection is the caller's.
  Answer<Wire*> switch_protocols();

  // 0 until a reply has been begun.
  [[nodiscard]] uint16_t status() const { return status_; }
  [[nodiscard]] bool allows_another() const { return is_finished_ && keeps_alive_; }

 private:
  std::string prepare_head(uint16_t status, std::optional<uint64_t> length);

  Wire& wire_;
  std::unique_ptr<Message> request_;
  std::function<void()> on_admission_;
  guest::Holder holder_ = guest::hold_freely;
  size_t body_size_ = 0;  // If it is read whole.
  std::atomic<bool> is_read_;
  Query query_;
  bool awaits_permission_;
  std::vector<Header> headers_;
  uint16_t status_ = 0;
  bool has_body_ = false;
  bool is_chunked_ = false;
  bool keeps_alive_ = false;
  bool is_finished_ = false;
};

}  // namespace cordon::serve
