#pragma once

#include <list>
#include <map>

#include "netstack/endpoints/environment.h"
#include "netstack/endpoints/segment.h"
#include "netstack/stack/ends.h"

namespace cordon::net {

// The connections that have ended with an ACK of ours, which may have been lost. Unlike Linux's
// TIME_WAIT, these hold no port and need no timer, and the oldest makes way when there are many.
class TimeWait {
 public:
  static constexpr size_t kCapacity = 4096;

  explicit TimeWait(Environment& environment)
      : environment_(environment), charge_(environment.memory()) {}

  void remember(const Segment& last_ack);
  void forget(const Ends& ends);
  // Its last ACK, if it ended less than a minute ago.
  [[nodiscard]] std::optional<Segment> find(const Ends& ends) const;

 private:
  struct Entry {
    Ends ends;
    uint32_t sequence;
    uint32_t acknowledgement;
    Duration expiry;
  };

  Environment& environment_;
  std::list<Entry> entries_;  // The oldest first.
  std::map<Ends, std::list<Entry>::iterator> index_;
  Charge charge_;
};

}  // namespace cordon::net
