// One sandbox's life on a server: running, paused with or without its processes, and gone.
#pragma once

#include "tools/cordon/serve/fleet/instance.h"

namespace cordon::serve {

// Any thread may use it. Changes take turns, and looking never waits for one.
class Lease {
 public:
  struct Terms {
    const Blueprint* blueprint;  // Null if the server no longer has its template.
    std::string directory;       // Its own.
    Duration keeps_paused;
  };

  Lease(Terms terms, Record record)
      : terms_(std::move(terms)), record_(std::make_shared<const Record>(std::move(record))) {}

  [[nodiscard]] std::shared_ptr<const Record> record() const;
  [[nodiscard]] const Blueprint* blueprint() const { return terms_.blueprint; }
  // Null if it has no processes.
  [[nodiscard]] std::shared_ptr<Instance> instance() const;
  // From when it has begun until it is gone or shelved.
  [[nodiscard]] bool is_offered() const { return is_offered_; }
  [[nodiscard]] bool is_gone() const { return is_gone_; }
  // Whether `settle` has something to do. `fingerprint` is that of the key that now has its key's
  // name.
  [[nodiscard]] bool is_due(const std::string& fingerprint) const;

  // For a new one. `spare` is null, or has been started in its directory.
  Answer<void> begin(std::shared_ptr<Instance> spare);
  // For one that an earlier server has left.
  Answer<void> recover();

  // For a request to the sandbox itself, which may resume it.
  Answer<std::shared_ptr<Instance>> enter();
  // Resumes it if need be, and says whether it did. This never shortens its time.
  Answer<bool> connect(Duration timeout, bool keeps_memory);
  Answer<void> pause(bool keeps_memory);
  Answer<void> set_timeout(Duration timeout);
  Answer<void> set_network(const NetworkRules& rules);
  Answer<void> kill();

  // Acts on a time-out, a crash or a change of key. Says whether it had crashed.
  bool settle(const std::string& fingerprint);
  // For when the server stops.
  void shelve();

  std::atomic<bool> is_being_settled = false;  // For the fleet.

 private:
  using Turn = std::unique_lock<std::mutex>;

  Answer<Turn> take_turn();
  // The rest need the turn.
  Answer<void> run(Record record, std::shared_ptr<Instance> spare);
  Answer<void> suspend(Record record, bool keeps_memory);
  Answer<void> publish(Record record);
  void show(Record record);
  [[nodiscard]] Record as_paused(Record record) const;
  [[nodiscard]] bool has_lost_processes() const;
  Result<void> store(const Record& record);
  void drop_processes();
  void remove();
  void report(const Answer<void>& answer) const;

  const Terms terms_;
  std::mutex turn_;
  bool is_stored_ = false;
  bool has_failed_to_store_ = false;
  std::atomic<bool> is_offered_ = false;
  std::atomic<bool> is_gone_ = false;

  mutable std::mutex mutex_;
  std::shared_ptr<const Record> record_;
  std::shared_ptr<Instance> instance_;
};

Problem no_such_sandbox(std::string_view id);

}  // namespace cordon::serve
