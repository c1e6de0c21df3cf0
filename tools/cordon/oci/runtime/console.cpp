#include "tools/cordon/oci/runtime/console.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <fmt/core.h>

namespace cordon::oci {
namespace {

Result<UniqueFd> connect_to(const std::string& path) {
  // By way of a descriptor, since an address has room for few names.
  const UniqueFd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!place.valid()) return Errno::last();
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(std::begin(address.sun_path), sizeof address.sun_path - 1, "/proc/self/fd/{}",
                   place.get());
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET}) {
    UniqueFd line(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
    if (connect(line.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      return line;
    if (errno != EPROTOTYPE) return Errno::last();
  }
  return Errno{EPROTOTYPE};
}

// Engines take the bytes for the file's name.
Result<void> send_master(int socket, int master) {
  std::string name = "/dev/ptmx";
  iovec part{name.data(), name.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof master)> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_len = CMSG_LEN(sizeof master);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &master, sizeof master);
  if (sendmsg(socket, &header, MSG_NOSIGNAL) < 0) return Errno::last();
  return {};
}

// Returns the master. As the controlling terminal, it tells of each change of size.
Result<UniqueFd> move_to_new_pty(const control::WindowSize& size) {
  UniqueFd master(open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!master.valid() || unlockpt(master.get()) != 0) return Errno::last();
  const UniqueFd slave(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  const winsize window{size.rows, size.columns};
  if (!slave.valid() || ioctl(slave.get(), TIOCSWINSZ, &window) != 0 ||
      ioctl(slave.get(), TIOCSCTTY, 0) != 0)
    return Errno::last();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(slave.get(), fd);
  return master;
}

}  // namespace

Outcome<void> check_attachment(const Attachment& attachment, const Process& process) {
  if (!attachment.console_socket.empty()) {
    if (process.has_terminal && attachment.detaches) return {};
    return Failure{"--console-socket is only for a detached process with a terminal"};
  }
  if (!process.has_terminal) return {};
  if (attachment.detaches)
    return Failure{
        "a detached process with a terminal needs --console-socket; or set process.terminal to "
        "false"};
  if (isatty(STDIN_FILENO) != 0 || isatty(STDOUT_FILENO) != 0 || isatty(STDERR_FILENO) != 0)
    return {};
  return Failure{
      "the process is to have a terminal, but there is none to relay; leave out --tty, or set "
      "process.terminal to false"};
}

Outcome<relay::Streams> open_streams(const Context& context, const Attachment& attachment,
                                     const Process& process) {
  const std::string& path = attachment.console_socket;
  if (path.empty()) {
    relay::Streams streams =
        TRY(relay::Streams::connect(context.closed_streams, attachment.extra_descriptors));
    // The caller's shell is about to have the keyboard again.
    if (attachment.detaches && streams.terminal() != nullptr) streams.terminal()->close_keys();
    return streams;
  }
  const UniqueFd socket =
      TRY(connect_to(path).context("cannot connect to the console socket " + path));
  const UniqueFd master = TRY(move_to_new_pty(process.size).context("cannot make a terminal"));
  relay::Streams streams = TRY(relay::Streams::connect({}, attachment.extra_descriptors));
  // Before the engine can type, or both ptys would echo.
  streams.terminal()->take_whole();
  TRY(send_master(socket.get(), master.get())
          .context("cannot write to the console socket " + path));
  return streams;
}

}  // namespace cordon::oci
