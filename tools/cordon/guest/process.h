// A command that a client has started, and that any number may listen to.
#pragma once

#include <deque>
#include <list>

#include "tools/cordon/guest/remote.h"

namespace cordon::guest {

class Process : public std::enable_shared_from_this<Process> {
 public:
  // A listener that is so far behind holds the command up.
  static constexpr size_t kMaxBacklog = kMiB;

  struct Options {
    control::Command command;
    std::optional<control::WindowSize> terminal;
    bool has_input = false;  // Otherwise, with no terminal, it reads /dev/null.
    Deadline deadline = kNever;
  };

  struct Output {
    enum class Stream : uint8_t { kOut, kError, kTerminal };

    Stream stream;
    std::string bytes;
  };
  struct Ending {
    Answer<Child::End> end;
    bool is_overdue = false;  // It was killed at its deadline.
  };
  using News = std::variant<Output, Ending>;

  // Hears what happens from when it is made. Output that nobody listens to is dropped.
  class Listener {
   public:
    Listener(std::shared_ptr<Process> process, Bell bell);
    Listener(const Listener&) = delete;
    ~Listener();

    [[nodiscard]] const std::shared_ptr<Process>& process() const { return process_; }
    [[nodiscard]] pollfd has_news() const { return bell_.rung(); }
    // An Ending is the last.
    std::optional<News> take();

   private:
    friend class Process;

    std::shared_ptr<Process> process_;
    Bell bell_;
    std::deque<News> news_;
    size_t backlog_ = 0;
  };

  // The process lives on without its listeners, for as long as it or a child holds its output.
  static Answer<std::unique_ptr<Listener>> start(const std::shared_ptr<Remote>& remote,
                                                 const Options& options);
  Process(std::shared_ptr<Remote> remote, Bell room)
      : remote_(std::move(remote)), room_(std::move(room)) {}

  Answer<std::unique_ptr<Listener>> listen();
  [[nodiscard]] int32_t pid() const { return child_->pid(); }
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] bool has_terminal() const { return has_terminal_; }

  Answer<void> send_input(std::string_view bytes);
  void close_input();
  // Once it has ended. Its children then get SIGPIPE if they write.
  void close_output();
  void signal(int32_t signal) { remote_->signal(*child_, signal); }
  void resize(control::WindowSize size) { remote_->resize(*child_, size); }

 private:
  Answer<void> spawn(const Options& options);
  void pump(Deadline deadline);
  size_t pass_on(size_t index);
  void tell(const News& news);
  [[nodiscard]] bool is_held_up() const;

  const std::shared_ptr<Remote> remote_;
  const Bell room_;
  std::shared_ptr<Child> child_;
  bool has_terminal_ = false;
  std::array<Pipe, 2> outputs_;  // The pump's.
  std::atomic<bool> keeps_output_ = true;

  std::timed_mutex writing_;
  mutable std::mutex mutex_;
  SharedFd input_;
  std::list<Listener*> listeners_;
  std::optional<Ending> ending_;
};

}  // namespace cordon::guest
