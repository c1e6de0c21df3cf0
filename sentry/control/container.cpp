#include "sentry/control/container.h"

#include <algorithm>

#include "sentry/control/errand.h"
#include "sentry/control/scratch.h"
#include "sentry/fs/host/gofer.h"
#include "sentry/kernel/cohort.h"
#include "sentry/kernel/spawn.h"
#include "sentry/socket/parcel.h"

namespace cordon::sentry {

void Container::build(std::vector<UniqueFd> sockets, std::vector<control::Mount> mounts,
                      std::shared_ptr<SharedTrees> shared) {
  auto work = [self = shared_from_this(), mounts = std::move(mounts), shared = std::move(shared),
               held = std::make_shared<std::vector<UniqueFd>>(std::move(sockets))](Task& task) {
    self->finish(self->make_files(task, std::move(*held), mounts, *shared));
  };
  const Outcome<void> started =
      run_as_init(*init_, std::move(work)).context("cannot start a thread");
  if (!started.ok()) finish(started);
}

Outcome<void> Container::make_files(Task& task, std::vector<UniqueFd> sockets,
                                    const std::vector<control::Mount>& mounts,
                                    SharedTrees& shared) {
  auto client =
      TRY(unlocked(task, [&] { return gofer::Client::connect(Channel(std::move(sockets[0]))); }));
  const auto gofer = std::make_shared<Gofer>(task.kernel(), std::move(client));
  const ScratchFiles scratch =
      sockets.size() > 1 ? scratch_files_from(Channel(std::move(sockets[1]))) : nullptr;
  trees_ = TRY(build_mounts(task, *gofer, scratch, shared, mounts));
  init_->resources.namespaces.mounts = task.namespaces().mounts;
  init_->resources.fs = task.resources.fs;
  return {};
}

void Container::finish(const Outcome<void>& outcome) {
  is_built_ = true;
  if (!outcome.ok()) failure_ = outcome.error();
  for (const auto& action : std::exchange(waiting_, {})) action();
}

void Container::when_built(std::function<void()> action) {
  if (is_built_) return action();
  waiting_.push_back(std::move(action));
}

void Container::run(std::function<void(Task&)> work, std::function<void(Errno)> otherwise) {
  when_built([self = shared_from_this(), work = std::move(work), otherwise = std::move(otherwise)] {
    const Result<void> started = run_as_init(*self->init_, work);
    if (!started.ok()) otherwise(started.error());
  });
}

// A later mount covers an earlier one.
const PrivateTree* Container::find_tree(const std::string& path) const {
  const auto found = std::find_if(trees_.rbegin(), trees_.rend(),
                                  [&](const PrivateTree& tree) { return tree.path == path; });
  return found != trees_.rend() ? &*found : nullptr;
}

void Container::list_changes(const control::ListChanges& request) {
  const auto self = shared_from_this();
  const auto answer = [self, request](Task& task) {
    control::Changes changes{self->id_};
    for (const std::string& path : request.trees) {
      const PrivateTree* tree = self->find_tree(path);
      changes.trees.push_back(tree != nullptr
                                  ? tree->changes(task, request.count_limit, request.list_limit)
                                  : control::TreeChanges{.error = ENOENT});
    }
    self->send_changes(std::move(changes));
  };
  run(answer, [self, count = request.trees.size()](Errno error) {
    self->send_changes({self->id_, std::vector(count, control::TreeChanges{.error = error.code})});
  });
}

// If the launcher has gone, the server will hear of it.
void Container::send_changes(control::Changes changes) const {
  if (!send_(changes).failed_with(EMSGSIZE)) return;
  // The guest chose the names, and they are too long for one message. The counts still hold.
  for (control::TreeChanges& tree : changes.trees) tree.listed.clear();
  ignore(send_(changes));
}

void Container::list_processes() {
  const auto self = shared_from_this();
  const auto answer = [self](Task& task) {
    await_rest(task);
    self->send_processes();
  };
  run(answer, [self](Errno /*no_thread*/) { self->send_processes(); });
}

void Container::send_processes() const {
  control::Processes answer{id_};
  for (const auto& process : cohort_of(*init_)) {
    if (answer.entries.size() == control::Processes::kMaxEntries) break;
    const Task& leader = process->leader();
    answer.entries.push_back({process->global_pid().outermost().value,
                              process->parent_pid(init_->pids()).value,
                              leader.credentials().uid.effective, leader.settings.name});
  }
  // If the launcher has gone, the server will hear of it.
  ignore(send_(answer));
}

void Container::run_errand(control::Errand request, std::vector<UniqueFd> sockets) {
  const auto errand = std::make_shared<Errand>(std::move(sockets));
  const auto work = [self = shared_from_this(), errand, request = std::move(request)](Task& task) {
    if (self->failure_) return errand->refuse({EIO, self->failure_->message});
    errand->run(task, request.identity, request.action);
  };
  run(work, [errand](Errno error) { errand->refuse({error.code}); });
}

void Container::pause(bool is_paused) { pause_cohort(*init_, is_paused); }

void Container::remove() {
  // Without a thread to wait on, its files stay until the sandbox ends.
  const auto only_kill = [init = init_](Errno /*no_thread*/) {
    for (const auto& process : cohort_of(*init)) process->begin_exit(WaitStatus::killed(SIGKILL));
  };
  const auto end = [init = init_](Task& task) {
    end_cohort(task, init);
    // Its stdio and its locks may be held by nothing but sockets that hold each other.
    task.kernel().subsystem<FilesInFlight>().collect_soon();
  };
  run(end, only_kill);
}

}  // namespace cordon::sentry
