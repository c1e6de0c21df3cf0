#pragma once

#include <functional>
#include <memory>

#include "sentry/abi/signal.h"
#include "sentry/abi/terminal.h"
#include "sentry/tty/terminal_use.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

class MasterFile;

// A pty whose master side the sentry itself holds, to relay a terminal that is outside the sandbox.
// Destroying it hangs the pty up. What takes no Task never waits, and suits the event loop.
class Console {
 public:
  // Makes the pty in the devpts that `task` has at /dev/pts. Its slave belongs to `task`'s user.
  static Result<std::unique_ptr<Console>> create(Task& task, const Termios& settings,
                                                 const WindowSize& size);
  explicit Console(std::shared_ptr<MasterFile> master);
  ~Console();

  // Opens the slave for reading and writing, makes it the controlling terminal of `task`'s session
  // and puts `task`'s group in the foreground. The caller gives the file its descriptors. EPERM if
  // the session has another terminal.
  Result<FileRef> attach(Task& task);
  // Sends SIGWINCH to the foreground group, if the size is new.
  void resize(const WindowSize& size);
  // Does nothing if the pty controls no session.
  void signal_foreground(Signal signal);
  // `observer` is called at every such use of the slave, and must not call the console.
  void observe_use(std::function<void(TerminalUse)> observer);

  // What the guest wrote, after output processing. EAGAIN if there is nothing yet; EIO if there is
  // nothing and the slave has been closed by all who opened it.
  Result<size_t> read(MutableBytes into);
  // Types as many of `keys` as there is room for. EAGAIN if that is none.
  Result<size_t> write(Bytes keys);
  // Notified with kReadable, kWritable or kHangup when one of those is worth trying again. That
  // happens in the middle of the pty's work, so a watch should only arrange for a later call.
  WaitQueue& wait_queue();

 private:
  std::shared_ptr<MasterFile> master_;
};

}  // namespace cordon::sentry
