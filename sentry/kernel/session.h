#pragma once

#include <memory>
#include <vector>

#include "sentry/abi/types.h"
#include "sentry/kernel/pids.h"

namespace cordon::sentry {

class Process;
class ProcessGroup;

// What job control needs to know of a terminal.
class ControllingTerminal {
 public:
  virtual ~ControllingTerminal() = default;

  [[nodiscard]] virtual uint64_t device_number() const = 0;
  // May be null.
  [[nodiscard]] virtual std::shared_ptr<ProcessGroup> foreground() const = 0;
  // The session's leader has exited: hang up on the foreground group, and leave the session.
  virtual void on_leader_exit() = 0;
};

class Session {
 public:
  explicit Session(GlobalPid id);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const GlobalPid& id() const { return id_; }
  // Null once it has been reaped.
  [[nodiscard]] std::shared_ptr<Process> leader() const;

  std::shared_ptr<ControllingTerminal> terminal;

 private:
  GlobalPid id_;
};

// Keeps its number reserved while anything refers to it, even with no members.
class ProcessGroup : public std::enable_shared_from_this<ProcessGroup> {
 public:
  ProcessGroup(std::shared_ptr<Session> session, GlobalPid id);
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup();

  [[nodiscard]] const GlobalPid& id() const { return id_; }
  [[nodiscard]] const std::shared_ptr<Session>& session() const { return session_; }
  // Zombies included.
  [[nodiscard]] const std::vector<Process*>& members() const { return members_; }
  // No living member has a parent in another group of the same session.
  [[nodiscard]] bool is_orphaned() const;

 private:
  friend class Process;

  std::shared_ptr<Session> session_;
  GlobalPid id_;
  std::vector<Process*> members_;
};

}  // namespace cordon::sentry
