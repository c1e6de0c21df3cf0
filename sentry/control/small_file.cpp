#include "sentry/control/small_file.h"

#include <fcntl.h>

#include "sentry/vfs/file.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/resolve.h"

namespace cordon::sentry {

Result<std::string> read_small_file(Task& task, std::string_view path, size_t limit) {
  const Path found = TRY(resolve(task, kCurrentDirectory, path));
  if (found.inode().type() != FileType::kRegular) return Errno{EINVAL};
  const FileRef file = TRY(open_path(task, found, O_RDONLY));
  std::string text;
  std::array<std::byte, 4096> chunk{};
  while (text.size() < limit) {
    Sink sink(MutableBytes(chunk).first(std::min(chunk.size(), limit - text.size())));
    const size_t size = TRY(file->read(task, sink));
    if (size == 0) break;
    text += as_text(Bytes(chunk).first(size));
  }
  return text;
}

}  // namespace cordon::sentry
