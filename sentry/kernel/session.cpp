#include "sentry/kernel/session.h"

#include <algorithm>

#include "sentry/kernel/namespaces.h"
#include "sentry/kernel/process.h"

namespace cordon::sentry {
namespace {

// A process may make a second group or session under its own number, while something still refers
// to the empty first one.
template <class T>
void erase_if_current(std::map<Pid, T*>& table, Pid id, const T* leaving) {
  const auto found = table.find(id);
  if (found != table.end() && found->second == leaving) table.erase(found);
}

}  // namespace

Session::Session(GlobalPid id) : id_(std::move(id)) {
  id_.for_each([&](PidNamespace& level, Pid number) { level.sessions_[number] = this; });
}

Session::~Session() {
  id_.for_each(
      [&](PidNamespace& level, Pid number) { erase_if_current(level.sessions_, number, this); });
}

std::shared_ptr<Process> Session::leader() const { return id_.space().find_process(id_.own()); }

ProcessGroup::ProcessGroup(std::shared_ptr<Session> session, GlobalPid id)
    : session_(std::move(session)), id_(std::move(id)) {
  id_.for_each([&](PidNamespace& level, Pid number) { level.groups_[number] = this; });
}

ProcessGroup::~ProcessGroup() {
  id_.for_each(
      [&](PidNamespace& level, Pid number) { erase_if_current(level.groups_, number, this); });
}

bool ProcessGroup::is_orphaned() const {
  return std::none_of(members_.begin(), members_.end(), [](const Process* member) {
    return !member->is_zombie() && member->ties_group_to_session();
  });
}

}  // namespace cordon::sentry
