// All of a server's sandboxes, and whose they are.
#pragma once

#include <condition_variable>

#include "tools/cordon/cli/serve_options.h"
#include "tools/cordon/serve/fleet/keys.h"
#include "tools/cordon/serve/fleet/lease.h"
#include "tools/cordon/serve/fleet/spares.h"

namespace cordon::serve {

// Any thread may use it.
class Fleet {
 public:
  struct Totals {
    std::atomic<uint64_t> created = 0;
    std::atomic<uint64_t> crashed = 0;
  };

  // Takes over what an earlier server has left.
  static Outcome<std::unique_ptr<Fleet>> open(const cli::ServeCommand& settings);
  explicit Fleet(const cli::ServeCommand& settings) : settings_(settings) {}
  Fleet(const Fleet&) = delete;
  ~Fleet() { close(); }

  [[nodiscard]] Keys& keys() { return *keys_; }
  [[nodiscard]] const Totals& totals() const { return totals_; }

  // Fills in the record's id, key, tokens and times.
  Answer<std::shared_ptr<Lease>> create(const Key& key, Record record);
  // Whatever was due has happened to it.
  Answer<std::shared_ptr<Lease>> find(const std::string& id);
  [[nodiscard]] std::vector<std::shared_ptr<Lease>> all() const;

  // Starts whatever is due, and does not wait for it.
  void tick();
  // Ends all processes, and leaves every sandbox paused.
  void close();

 private:
  Outcome<void> recover_all();
  Outcome<void> recover(const std::string& id);
  Outcome<const Blueprint*> blueprint_for(const Record& record);
  [[nodiscard]] std::shared_ptr<Lease> lease_for(Record record, const Blueprint* blueprint) const;
  // With no lease, it only says whether there is room.
  Answer<void> admit(const Key& key, const std::shared_ptr<Lease>& lease);
  bool start_chore(std::function<void()> work);
  Answer<void> settle(Lease& lease);

  const cli::ServeCommand& settings_;
  std::string path_;
  UniqueFd directory_;
  std::unique_ptr<Keys> keys_;
  std::map<std::string, Blueprint> blueprints_;
  // For stored sandboxes whose user has another id than a new one's would.
  std::map<std::pair<std::string, uint32_t>, Blueprint> older_blueprints_;
  std::map<std::string, Spares> spares_;
  Totals totals_;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Lease>> leases_;
  bool is_closed_ = false;
  size_t chores_ = 0;
  std::condition_variable chore_done_;
};

}  // namespace cordon::serve
