// Puts questions to the host's nameservers, by c-ares.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "netstack/gateway/names/dns_message.h"
#include "netstack/gateway/names/host_files.h"

namespace cordon::gateway {

class Nameservers {
 public:
  using Clock = std::chrono::steady_clock;
  using Deadline = Clock::time_point;
  // Fails with ETIMEDOUT, or with EBUSY if the question was not asked because of the limits below.
  // Any other trouble is a server failure.
  using Done = std::function<void(const Result<dns::Answer>&)>;

  static constexpr Deadline kNoDeadline = Deadline::max();
  static constexpr size_t kMaxQuestions = 512;
  // Those who ask the same question at the same time share it.
  static constexpr size_t kMaxWaiters = 4096;

  // Whether this version of c-ares can reach a nameserver that has a zone.
  static bool takes_zones();
  // c-ares looks at a few files here, and at none later.
  static Outcome<std::unique_ptr<Nameservers>> create(const HostSettings& settings);
  virtual ~Nameservers() = default;

  // Call `process` whenever this is readable.
  [[nodiscard]] virtual int fd() const = 0;
  virtual void process() = 0;

  // `name` is normal, and is asked for as it stands. `done` may be called at once, and may ask
  // again.
  virtual void ask(const std::string& name, dns::Type type, Deadline deadline, Done done) = 0;
};

}  // namespace cordon::gateway
