#include "tools/cordon/sandbox/handles.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

#include <fmt/core.h>

#include "platform/base/host_io.h"

namespace cordon::sandbox {
namespace {

using Kind = control::Stream::Kind;

// Its flags, if `fd` is open on a file of that `type`, with the `required` ones among them.
std::optional<uint32_t> flags_of(int fd, mode_t type, int required) {
  const Result<struct stat> status = host::status(fd);
  const int flags = fcntl(fd, F_GETFL);
  if (!status.ok() || (status->st_mode & S_IFMT) != type || flags < 0 ||
      (flags & (required | O_PATH)) != required) {
    return std::nullopt;
  }
  return flags & (O_ACCMODE | O_APPEND);
}

int socket_option(int fd, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

bool is_relay_socket(int fd) {
  return flags_of(fd, S_IFSOCK, O_NONBLOCK) && socket_option(fd, SO_DOMAIN) == AF_UNIX &&
         socket_option(fd, SO_TYPE) == SOCK_STREAM;
}

}  // namespace

Outcome<std::vector<int>> describe_stdio(const Stdio& stdio, control::Spawn& request) {
  std::vector<int> handles;
  request.streams.resize(stdio.streams.size());
  for (size_t number = 0; number < stdio.streams.size(); ++number) {
    const auto [kind, fd, access] = stdio.streams[number];
    if (kind != Kind::kHostFile && kind != Kind::kHostPipe) {
      request.streams[number] = {kind, access & O_ACCMODE};
      continue;
    }
    const bool file = kind == Kind::kHostFile;
    const auto flags = file ? flags_of(fd, S_IFREG, 0) : flags_of(fd, S_IFIFO, O_NONBLOCK);
    if (!flags) {
      return Failure{fmt::format("cannot give the sandbox its descriptor {}: it is not {}", number,
                                 file ? "an open regular file" : "a non-blocking pipe")};
    }
    const auto position = std::find(handles.begin(), handles.end(), fd) - handles.begin();
    if (position == std::ssize(handles)) handles.push_back(fd);
    request.streams[number] = {kind, *flags, static_cast<uint8_t>(position)};
  }

  request.terminal = stdio.terminal;
  if (!stdio.terminal) return handles;
  if (!is_relay_socket(stdio.terminal_socket)) {
    return Failure{"the terminal's relay is not a non-blocking Unix stream socket"};
  }
  handles.push_back(stdio.terminal_socket);
  return handles;
}

}  // namespace cordon::sandbox
