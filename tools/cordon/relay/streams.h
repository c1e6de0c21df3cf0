// Gives the guest the caller's descriptors 0, 1 and 2, or stand-ins where the real ones would grant
// the sentry too much. It never changes their flags, which the caller's shell shares.
#pragma once

#include <bitset>
#include <memory>
#include <vector>

#include "tools/cordon/relay/pump.h"
#include "tools/cordon/relay/terminal.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::relay {

// Opens /dev/null on those of the three that are closed, so that no other file gets their numbers,
// and says which they were. Call it before opening anything.
std::bitset<3> plug_closed_streams();

class Streams {
 public:
  // A message holds only so many descriptors.
  static constexpr size_t kMaxExtra = 12;

  // The `extra` descriptors that follow the three may be regular files, pipes or /dev/null.
  static Outcome<Streams> connect(std::bitset<3> closed, size_t extra = 0);

  // Valid until `hand_over`.
  [[nodiscard]] const sandbox::Stdio& guest_side() const { return guest_side_; }
  // Call once the sentry has its descriptors. Closes the launcher's, but for stderr, so that the
  // other end sees it when the guest closes one.
  void hand_over();
  // Null if none of the three is one.
  [[nodiscard]] Terminal* terminal() const { return terminal_.get(); }

  // Waits until something can be relayed, and relays it, or until one of `others` is ready.
  void relay(std::span<pollfd> others);
  void close_input();
  // After that: passes on the output that there is now, however long its reader takes.
  void flush();
  // Whether any output may still come.
  [[nodiscard]] bool has_output() const;
  // Fails if output was lost for some other reason than that its reader had gone.
  [[nodiscard]] Outcome<void> check_output() const;

 private:
  using Stream = sandbox::Stdio::Stream;

  Result<Stream> connect_one(int fd);
  Result<Stream> connect_pipe(int fd, uint32_t access);
  Result<Stream> connect_relay(int fd);
  Result<void> connect_terminal();
  Stream lend(UniqueFd pipe);

  sandbox::Stdio guest_side_;
  std::vector<UniqueFd> lent_;
  std::vector<Pump> pumps_;
  std::optional<unsigned> terminal_device_;
  std::unique_ptr<Terminal> terminal_;
};

}  // namespace cordon::relay
