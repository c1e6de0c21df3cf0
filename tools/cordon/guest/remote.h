// A sandbox, for the threads that serve its clients.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "tools/cordon/guest/waiting.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::guest {

// A command that has been started.
class Child {
 public:
  struct End {
    int32_t code = 0;
    int32_t signal = 0;  // If not 0, this killed it.
    bool is_with_sandbox = false;

    // As in "exit status 1".
    [[nodiscard]] std::string text() const;
  };

  explicit Child(Bell bell) : bell_(std::move(bell)) {}

  [[nodiscard]] int32_t pid() const { return pid_; }
  [[nodiscard]] pollfd ended() const { return bell_.rung(); }
  // Once it has `ended`.
  [[nodiscard]] Answer<End> end() const;

 private:
  friend class Remote;

  Bell bell_;
  control::CommandId id_{};
  int32_t pid_ = 0;
  mutable std::mutex mutex_;
  std::optional<Answer<End>> end_;
};

// Any thread may use it, even once the sandbox has gone. No call waits for the guest.
class Remote {
 public:
  // Commands start as `model` does, unless a client asks otherwise.
  static Answer<std::shared_ptr<Remote>> create(sandbox::Sandbox& sandbox,
                                                control::ContainerId container,
                                                control::Command model);
  Remote(sandbox::Sandbox& sandbox, control::ContainerId container, control::Command model,
         Bell stop);

  // For the thread that owns the sandbox: returns after `stop`, or when the sandbox fails. From
  // then on the sandbox is that thread's alone. `note` gets the events that are not about commands.
  Outcome<void> attend(const std::function<void(const sandbox::Event&)>& note);
  void stop() const { stop_.ring(); }

  // Change it only before there are clients.
  control::Command& model() { return model_; }

  // Returns once its program has been found.
  Answer<std::shared_ptr<Child>> spawn(const control::Command& command,
                                       const sandbox::Stdio& stdio);
  // To its whole group.
  void signal(const Child& child, int32_t signal);
  void resize(const Child& child, control::WindowSize size);
  void pause(bool is_paused);
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  void narrow(const gateway::Narrowing& narrowing);
  Answer<void> start_errand(const control::errand::Identity& identity,
                            const control::errand::Action& action, std::span<const int> sockets);

 private:
  Outcome<void> hear_events(const std::function<void(const sandbox::Event&)>& note);
  bool hear_of_child(const sandbox::Event& event);
  void finish(control::CommandId id, Answer<Child::End> end);

  const control::ContainerId container_;
  control::Command model_;
  const Bell stop_;

  std::atomic<bool> is_paused_ = false;
  std::mutex mutex_;
  sandbox::Sandbox* sandbox_;  // Null once it has gone.
  std::map<control::CommandId, std::shared_ptr<Child>> children_;
};

}  // namespace cordon::guest
