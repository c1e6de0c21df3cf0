#include "tools/cordon/sandbox/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "platform/base/wire.h"

namespace cordon::sandbox {

Result<void> ScratchServer::serve() {
  const Channel::Message request = TRY(channel_.receive());
  if (!request.bytes.empty() || !request.fds.empty()) return Errno{EBADMSG};
  const Result<UniqueFd> file = create_file();
  if (!file.ok()) return channel_.send(wire::encode(file.error().code));
  return channel_.send(wire::encode(0), std::array{file->get()});
}

Result<UniqueFd> ScratchServer::create_file() const {
  UniqueFd file(open(directory_.c_str(), O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid() && errno == EOPNOTSUPP) {
    std::string path = directory_ + "/cordon-XXXXXX";
    file.reset(mkostemp(path.data(), O_CLOEXEC));
    if (file.valid() && unlink(path.c_str()) != 0) return Errno::last();
  }
  if (!file.valid()) return Errno::last();
  return file;
}

}  // namespace cordon::sandbox
