#pragma once

#include <sys/stat.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "platform/base/bytes.h"
#include "platform/base/result.h"
#include "platform/base/unique_fd.h"

namespace cordon::cli {

// Writers with offsets of their own would overwrite each other. So this is a copy of the caller's
// descriptor that `path` names, or of its stream that leads to `file`. Invalid if there is none, or
// the file has no offset.
Result<UniqueFd> share_with_caller(const std::string& path, const struct stat& file);

// Where the launcher writes records of a run, such as packets. The first record that cannot be
// written ends it. Any thread may use it.
class OutputFile {
 public:
  struct Request {
    std::string option;    // As in "--pcap".
    std::string contents;  // As in "the capture".
    std::string path;      // Absolute. A link at its end is followed only in /dev and /proc.
    uint64_t limit = 0;    // Of what is written to a regular file.
  };

  // Makes a file that is missing, and changes none that is there. A pipe must have a reader.
  static Outcome<std::unique_ptr<OutputFile>> open(Request request);
  // Has no limit, and has begun.
  static Outcome<std::unique_ptr<OutputFile>> on_stderr(std::string contents);

  OutputFile(Request request, UniqueFd file, const struct stat& status, bool is_replaced);

  // The option and its value, for a message.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_regular() const { return S_ISREG(status_.st_mode); }
  [[nodiscard]] bool is_pipe() const { return S_ISFIFO(status_.st_mode); }
  [[nodiscard]] bool is_at(const std::string& path) const;

  // Once the command has started. Empties the file, unless it is a descriptor of the caller's, and
  // writes the records that have waited for this.
  void begin();
  // ERANGE if it would pass the limit, or what writing gave. A file that was emptied still ends
  // with a whole record.
  Result<void> write(Bytes record);
  // Once the sandbox has ended. Tells of a limit that was reached. Gives `status`, or else why the
  // file is incomplete.
  [[nodiscard]] Outcome<int> finish(Outcome<int> status) const;
  // For `finish`'s caller, who has a reason of its own.
  [[nodiscard]] Failure incomplete(const Outcome<int>& status, std::string_view reason) const;

 private:
  void begin_locked();
  void put(Bytes records);

  const Request request_;
  const UniqueFd file_;
  const struct stat status_;
  const bool is_replaced_;

  mutable std::mutex mutex_;
  bool has_begun_ = false;
  std::vector<std::byte> waiting_;
  uint64_t size_ = 0;  // Of what has been written.
  Result<void> result_;
};

}  // namespace cordon::cli
