// A sandbox while it has processes, and what its clients have made in it.
#pragma once

#include <atomic>

#include "tools/cordon/guest/interpreter.h"
#include "tools/cordon/guest/process.h"
#include "tools/cordon/serve/fleet/blueprint.h"
#include "tools/cordon/serve/fleet/record.h"
#include "tools/cordon/serve/fleet/table.h"

namespace cordon::serve {

using guest::Answer;
using guest::Problem;
using guest::Status;

class Instance {
 public:
  struct Job {
    std::weak_ptr<guest::Process> process;
    std::atomic<bool> has_started = false;  // Until then, `process` is its starter's alone.
    std::string tag;
    oci::Json description = oci::Json::object();
  };
  struct Watcher {
    explicit Watcher(guest::Errand started) : errand(std::move(started)) {}

    std::mutex mutex;
    guest::Errand errand;
  };
  struct Sample {
    Duration time;
    guest::errand::Usage usage;
    double cpu_percent = 0;  // Since the last, of all its processors.
  };

  struct Home {
    std::string id;
    std::string directory;
    bool is_new;  // The directory is yet to be made.
  };

  // Returns once its files are in place.
  static Answer<std::shared_ptr<Instance>> start(const Blueprint& blueprint, const Home& home,
                                                 const gateway::Narrowing& narrowing);
  explicit Instance(const Blueprint& blueprint) : blueprint_(blueprint) {}
  Instance(const Instance&) = delete;
  ~Instance() { end(); }

  // Once, before any client has it.
  void assign(const Record& record);
  // Afterwards none of its processes is left. Only one thread may call it.
  void end();
  // As by a crash, or a limit.
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] const std::shared_ptr<guest::Remote>& remote() const { return remote_; }
  // The time of day at which its template's limit ends it.
  [[nodiscard]] Duration last_moment() const {
    return started_ + blueprint_.options.limits.time.value_or(Duration::forever());
  }

  // Nothing is measured unasked, so that an idle sandbox sleeps.
  Answer<void> take_sample();
  [[nodiscard]] std::vector<Sample> samples() const;

  Table<Job> jobs{"command", 256};
  std::mutex adding_job;  // So that the room that one request makes is not taken by another.
  Table<guest::Interpreter> contexts{"context", 32};
  Table<Watcher> watchers{"watcher", 32};

 private:
  using Launch = std::function<Outcome<control::ContainerId>(sandbox::Sandbox&)>;
  Outcome<void> own_sandbox(const std::string& id, const Launch& launch,
                            const std::function<void()>& announce);

  const Blueprint& blueprint_;
  Duration started_;
  // The roles die with the thread that started them.
  std::thread owner_;
  std::shared_ptr<guest::Remote> remote_;
  std::atomic<bool> has_ended_ = false;
  std::string last_words_;

  mutable std::mutex sampling_;
  std::deque<Sample> samples_;
};

}  // namespace cordon::serve
