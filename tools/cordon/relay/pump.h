#pragma once

#include <poll.h>

#include <array>
#include <functional>
#include <string>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::relay {

// Copies from one descriptor to another as poll allows, so either may be a blocking one. When the
// source ends or the sink goes, it closes both, which carries EOF and EPIPE across. SIGPIPE must be
// blocked.
class Pump {
 public:
  using Polls = std::array<pollfd, 2>;
  using Filter = std::function<void(std::string&)>;

  Pump() = default;
  // `filter` may rewrite each piece that is read.
  Pump(UniqueFd source, UniqueFd sink, Filter filter = {});

  // What to wait for. If not `reading`, it only finishes writing.
  [[nodiscard]] Polls polls(bool reading = true) const;
  void advance(const Polls& polled);
  // Passes on what the source holds now, however long the sink takes.
  void flush();
  // Sends `bytes` as if they had been read.
  void inject(std::string_view bytes);
  void close();

  [[nodiscard]] bool is_open() const { return source_.valid(); }
  [[nodiscard]] int source() const { return source_.get(); }
  // How many bytes the source holds now.
  [[nodiscard]] size_t backlog() const;
  // Why the sink would not take the data, unless it was that the reader had gone.
  [[nodiscard]] std::optional<Errno> write_error() const { return write_error_; }

 private:
  void fill();
  void empty();

  UniqueFd source_;
  UniqueFd sink_;
  Filter filter_;
  bool source_is_socket_ = false;
  mode_t sink_type_ = 0;
  std::string pending_;
  uint64_t total_read_ = 0;
  std::optional<Errno> write_error_;
};

// A close-on-exec copy, numbered above the standard three.
Result<UniqueFd> duplicate(int fd);

}  // namespace cordon::relay
