#include "tools/cordon/guest/remote.h"

#include <csignal>
#include <cstring>

#include <fmt/core.h>

#include "platform/base/defer.h"

namespace cordon::guest {
namespace {

constexpr Duration kPatience = Duration::seconds(60);

Problem explain(const control::Refused& refusal) {
  if (!refusal.preparation.empty()) return {Status::kInvalid, refusal.preparation};
  return {Status::kInvalid, failure("cannot run " + refusal.path, Errno{refusal.error}).message};
}

}  // namespace

std::string Child::End::text() const {
  if (is_with_sandbox) return "the end of the sandbox";
  if (signal == 0) return fmt::format("exit status {}", code);
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("signal SIG{}", name) : fmt::format("signal {}", signal);
}

Answer<Child::End> Child::end() const {
  const std::lock_guard lock(mutex_);
  CHECK(end_.has_value());
  return *end_;
}

Answer<std::shared_ptr<Remote>> Remote::create(sandbox::Sandbox& sandbox,
                                               control::ContainerId container,
                                               control::Command model) {
  Bell stop = TRY(Bell::create());
  return std::make_shared<Remote>(sandbox, container, std::move(model), std::move(stop));
}

Remote::Remote(sandbox::Sandbox& sandbox, control::ContainerId container, control::Command model,
               Bell stop)
    : container_(container), model_(std::move(model)), stop_(std::move(stop)), sandbox_(&sandbox) {}

Outcome<void> Remote::attend(const std::function<void(const sandbox::Event&)>& note) {
  const Defer let_go([this] {
    const std::lock_guard lock(mutex_);
    sandbox_ = nullptr;
    while (!children_.empty())
      finish(children_.begin()->first, Child::End{.signal = SIGKILL, .is_with_sandbox = true});
  });
  for (;;) {
    TRY(hear_events(note));
    std::array polls{stop_.rung(), readable(sandbox_->fd())};
    await(polls, kNever);
    if (polls[0].revents != 0) return {};
  }
}

Outcome<void> Remote::hear_events(const std::function<void(const sandbox::Event&)>& note) {
  const std::lock_guard lock(mutex_);
  while (const auto event = TRY(sandbox_->next_event())) {
    if (!hear_of_child(*event)) note(*event);
  }
  return {};
}

bool Remote::hear_of_child(const sandbox::Event& event) {
  if (const auto* ready = std::get_if<control::Ready>(&event)) {
    Child& child = *children_.at(ready->id);
    child.pid_ = ready->pid;
    child.bell_.ring();
  } else if (const auto* refusal = std::get_if<control::Refused>(&event)) {
    finish(refusal->id, explain(*refusal));
  } else if (const auto* exit = std::get_if<control::Exited>(&event)) {
    finish(exit->id, Child::End{exit->code, exit->signal});
  } else {
    return false;
  }
  return true;
}

void Remote::finish(control::CommandId id, Answer<Child::End> end) {
  const std::shared_ptr<Child> child = children_.at(id);
  children_.erase(id);
  const std::lock_guard lock(child->mutex_);
  child->end_ = std::move(end);
  child->bell_.ring();
}

Answer<std::shared_ptr<Child>> Remote::spawn(const control::Command& command,
                                             const sandbox::Stdio& stdio) {
  auto child = std::make_shared<Child>(TRY(Bell::create()));
  std::unique_lock lock(mutex_);
  if (sandbox_ == nullptr) return Problem::gone();
  child->id_ = TRY(or_invalid(sandbox_->spawn(container_, command, stdio, /*is_held=*/true)));
  children_[child->id_] = child;

  // The bell rings a first time when it is ready.
  lock.unlock();
  const bool has_news = await(child->ended(), after(kPatience));
  lock.lock();
  if (child->end_ && TRY(child->end()).is_with_sandbox) return Problem::gone();
  if (child->end_) return child;
  if (!has_news) {
    sandbox_->signal({child->id_, SIGKILL});
    return Problem{Status::kGone, "the sandbox does not answer"};
  }
  child->bell_.silence();
  sandbox_->order(control::Release{child->id_});
  return child;
}

void Remote::signal(const Child& child, int32_t signal) {
  const std::lock_guard lock(mutex_);
  if (children_.contains(child.id_))
    sandbox_->signal({child.id_, signal, control::SendSignal::Target::kGroup});
}

void Remote::resize(const Child& child, control::WindowSize size) {
  const std::lock_guard lock(mutex_);
  if (children_.contains(child.id_)) sandbox_->resize({child.id_, size});
}

void Remote::pause(bool is_paused) {
  const std::lock_guard lock(mutex_);
  is_paused_ = is_paused;
  if (sandbox_ != nullptr) sandbox_->order(control::Pause{container_, is_paused});
}

void Remote::narrow(const gateway::Narrowing& narrowing) {
  const std::lock_guard lock(mutex_);
  if (sandbox_ != nullptr) sandbox_->ways_out().narrow(narrowing);
}

Answer<void> Remote::start_errand(const control::errand::Identity& identity,
                                  const control::errand::Action& action,
                                  std::span<const int> sockets) {
  const std::lock_guard lock(mutex_);
  if (sandbox_ == nullptr) return Problem::gone();
  sandbox_->start_errand({container_, identity, action}, sockets);
  return {};
}

}  // namespace cordon::guest
