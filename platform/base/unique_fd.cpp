#include "platform/base/unique_fd.h"

#include "platform/base/host_io.h"

namespace cordon {

void UniqueFd::reset(int fd) {
  const int old = std::exchange(fd_, fd);
  if (old >= 0) host::close(old);
}

}  // namespace cordon
