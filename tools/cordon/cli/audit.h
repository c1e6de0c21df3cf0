// The file that --audit names: one JSON object on each line.
#pragma once

#include <map>
#include <set>

#include "platform/base/result.h"
#include "platform/base/unique_fd.h"
#include "tools/cordon/cli/json.h"

namespace cordon::cli {

struct AuditRecord {
  std::string_view role;
  std::string_view event;
  std::string_view reason;  // May be empty. These three are literals.
  JsonObject details;
};

// Each combination of role, event and reason has an allowance of its own, so that no flood of one
// kind costs a record of another.
class Audit {
 public:
  // Writes nothing if `path` is empty.
  static Outcome<Audit> open(const std::string& path);

  [[nodiscard]] bool is_on() const { return file_.valid(); }
  void add(const AuditRecord& record);
  // Counts what has been dropped, and adds `last`. Fails if anything could not be written.
  Outcome<void> finish(const AuditRecord& last);

 private:
  using Kind = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Account {
    uint64_t used = 0;
    std::set<std::string> seen;  // If repeats are only counted.
    int64_t dropped = 0;         // These two are since the last record of them.
    int64_t repeats = 0;
    int64_t next_tally = 1;
  };

  void tally(const Kind& kind, Account& account);
  void write(const std::string& line);

  std::string path_;
  UniqueFd file_;
  std::map<Kind, Account> accounts_;
  std::optional<Errno> error_;
};

}  // namespace cordon::cli
