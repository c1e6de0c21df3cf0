#pragma once

#include <map>
#include <set>
#include <vector>

#include "gofer/server/config.h"
#include "netstack/gateway/policy/config.h"
#include "sentry/control/protocol.h"

namespace cordon::sandbox {

// What the launcher has asked of the sentry, and so what the sentry may say.
class Ledger {
 public:
  control::CommandId add_command(bool has_terminal, bool is_held = false);
  void add_question(const control::ListChanges& request);
  void add_question(const control::ListProcesses& request) { censuses_.insert(request.container); }

  // Whether `event` answers something that is open, with every number in range. If it is the last
  // word on that, nothing more about it is accepted.
  [[nodiscard]] bool accept(const control::Event& event);

 private:
  [[nodiscard]] bool is_open(control::CommandId id) const { return has_terminal_.contains(id); }
  bool check(const control::Refused& event);
  bool check(const control::Ready& event) {
    return event.pid >= 0 && is_open(event.id) && held_.erase(event.id) != 0;
  }
  bool check(const control::Processes& event);
  bool check(const control::Stopped& event);
  bool check(const control::Continued& event);
  bool check(const control::Exited& event);
  bool check(const control::TerminalWanted& event);
  bool check(const control::Changes& event);
  bool check(const control::OutsideWanted& event);
  static bool check(const control::LogLine& /*event*/) { return true; }
  static bool check(const control::Notice& event);

  uint32_t last_command_ = 0;
  std::map<control::CommandId, bool> has_terminal_;
  std::vector<control::ListChanges> questions_;
  std::set<control::CommandId> held_;  // Until they are Ready.
  std::multiset<control::ContainerId> censuses_;
  bool outside_wanted_ = false;
};

// What the gateway may say.
class ReportLedger {
 public:
  // Whether every number in `report` is in range, and a Refusal or a Trouble is among the first
  // kMaxReports. Cuts its texts to the length of a line.
  [[nodiscard]] bool accept(gateway::Report& report);

 private:
  size_t count_ = 0;
};

// Whether a gofer may say this.
bool is_sound(const gofer::Notice& notice);

}  // namespace cordon::sandbox
