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

Session::Session(std::shared_ptr<PidNamespace> pids, Pid id) : pids_(std::move(pids)), id_(id) {
  pids_->sessions_[id_] = this;
}

Session::~Session() { erase_if_current(pids_->sessions_, id_, this); }

ProcessGroup::ProcessGroup(std::shared_ptr<Session> session, Pid id)
    : session_(std::move(session)), id_(id) {
  session_->pids().groups_[id_] = this;
}

ProcessGroup::~ProcessGroup() { erase_if_current(session_->pids().groups_, id_, this); }

bool ProcessGroup::is_orphaned() const {
  return std::none_of(members_.begin(), members_.end(), [](const Process* member) {
    return !member->is_zombie() && member->ties_group_to_session();
  });
}

}  // namespace cordon::sentry
