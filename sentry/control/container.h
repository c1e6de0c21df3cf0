#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sentry/control/mounts.h"
#include "sentry/kernel/task.h"

namespace cordon::sentry {

// A tree of files and the processes in it. No call waits, and requests keep their order.
class Container : public std::enable_shared_from_this<Container> {
 public:
  using Send = std::function<Result<void>(const control::Event&)>;

  Container(control::ContainerId id, std::shared_ptr<Task> init, Send send)
      : id_(id), init_(std::move(init)), send_(std::move(send)) {}

  // `sockets` are CreateContainer's.
  void build(std::vector<UniqueFd> sockets, std::vector<control::Mount> mounts,
             std::shared_ptr<SharedTrees> shared);
  // Ends the building, or takes its place.
  void finish(const Outcome<void>& outcome);
  // Also if it could not be.
  void when_built(std::function<void()> action);
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  [[nodiscard]] Task& init() const { return *init_; }
  [[nodiscard]] const Namespaces& spaces() const { return init_->namespaces(); }

  void list_changes(const control::ListChanges& request);
  void list_processes();
  // `sockets` are the request's.
  void run_errand(control::Errand request, std::vector<UniqueFd> sockets);
  void pause(bool is_paused);
  void remove();

 private:
  Outcome<void> make_files(Task& task, std::vector<UniqueFd> sockets,
                           const std::vector<control::Mount>& mounts, SharedTrees& shared);
  // Once it is built, runs `work` as its init, or else says why that cannot be.
  void run(std::function<void(Task&)> work, std::function<void(Errno)> otherwise);
  [[nodiscard]] const PrivateTree* find_tree(const std::string& path) const;
  void send_changes(control::Changes changes) const;
  void send_processes() const;

  control::ContainerId id_;
  std::shared_ptr<Task> init_;
  Send send_;
  bool is_built_ = false;
  std::optional<Failure> failure_;
  std::vector<PrivateTree> trees_;
  std::vector<std::function<void()>> waiting_;
};

}  // namespace cordon::sentry
