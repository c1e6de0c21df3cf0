#include "tools/cordon/layer/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "platform/base/arithmetic.h"
#include "platform/base/ascii.h"
#include "platform/base/host_io.h"

namespace cordon::layer {
namespace {

constexpr size_t kChunkSize = 128 * kKiB;

// Short only at the end of the file.
Result<Bytes> read_chunk(int file, MutableBytes buffer, uint64_t offset) {
  size_t done = 0;
  while (done < buffer.size()) {
    const size_t size = TRY(host::read_at(file, buffer.subspan(done), offset + done));
    if (size == 0) break;
    done += size;
  }
  return Bytes(buffer.first(done));
}

Result<void> copy_range(int from, int to, uint64_t start, uint64_t end) {
  std::vector<std::byte> buffer(std::min<uint64_t>(end - start, kChunkSize));
  TRY(host::seek(to, static_cast<int64_t>(start), SEEK_SET));
  while (start < end) {
    const size_t wanted = std::min<uint64_t>(end - start, buffer.size());
    const Bytes chunk = TRY(read_chunk(from, MutableBytes(buffer).first(wanted), start));
    if (chunk.empty()) return Errno{ESTALE};
    TRY(write_all(to, chunk));
    start += chunk.size();
  }
  return {};
}

// The first byte from `offset` on that is in no hole, or else the end.
Result<uint64_t> skip_hole(int file, uint64_t offset) {
  const Result<uint64_t> data = host::seek(file, static_cast<int64_t>(offset), SEEK_DATA);
  return data.failed_with(ENXIO) ? TRY(status_at(file)).size : data;
}

// Removes a tree from the top down: each directory's subdirectories move up to the top before it
// goes. So there is no way back to remember.
class Demolition {
 public:
  explicit Demolition(FunctionRef<void(const Status&)> on_link) : on_link_(on_link) {}

  Result<void> remove(int parent, const std::string& name) {
    if (TRY(remove_file(parent, name))) return {};
    const UniqueFd top = TRY(open_directory(parent, name));
    for (auto names = TRY(names_in(top.get())); !names.empty(); names = TRY(names_in(top.get()))) {
      for (const std::string& entry : names) {
        if (!TRY(remove_file(top.get(), entry))) TRY(dissolve(top.get(), entry));
      }
    }
    return checked(unlinkat(parent, name.c_str(), AT_REMOVEDIR));
  }

 private:
  // False for a directory, which its owner may then enter and move.
  Result<bool> remove_file(int directory, const std::string& name) {
    const Result<Status> status = status_at(directory, name);
    if (status.failed_with(ENOENT)) return true;
    if (!status.ok()) return status.error();
    if (mount_.value_or(status->mount) != status->mount) return Errno{EBUSY};
    mount_ = status->mount;
    if (status->type() == S_IFDIR) {
      if ((status->mode & S_IRWXU) != S_IRWXU)
        TRY(checked(fchmodat(directory, name.c_str(), S_IRWXU, 0)));
      return false;
    }
    if (status->type() == S_IFLNK) on_link_(*status);
    TRY(checked(unlinkat(directory, name.c_str(), 0)));
    return true;
  }

  Result<void> dissolve(int top, const std::string& name) {
    const UniqueFd directory = TRY(open_directory(top, name));
    const auto names = TRY(names_in(directory.get()));
    for (const std::string& entry : names) {
      if (TRY(remove_file(directory.get(), entry))) continue;
      while (status_at(top, std::to_string(spare_name_)).ok()) ++spare_name_;
      TRY(checked(
          renameat(directory.get(), entry.c_str(), top, std::to_string(spare_name_++).c_str())));
    }
    return checked(unlinkat(top, name.c_str(), AT_REMOVEDIR));
  }

  FunctionRef<void(const Status&)> on_link_;
  std::optional<uint64_t> mount_;
  uint64_t spare_name_ = 0;
};

}  // namespace

std::string child_path(std::string_view directory, std::string_view name) {
  return std::string(directory).append(directory.empty() || name.empty() ? "" : "/").append(name);
}

std::string directory_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(path.substr(0, slash == std::string_view::npos ? 0 : slash));
}

std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::vector<std::string> names_of(std::string_view path) {
  if (path.empty()) return {};
  const auto names = split(path, '/');
  return {names.begin(), names.end()};
}

bool is_at_or_below(std::string_view path, std::string_view directory) {
  return directory.empty() || (path.starts_with(directory) &&
                               (path.size() == directory.size() || path[directory.size()] == '/'));
}

Result<UniqueFd> locate(const std::string& path) {
  const UniqueFd root(open("/", O_PATH | O_CLOEXEC));
  UniqueFd found = TRY(open_beneath(root.get(), "." + path, O_PATH));
  if (TRY(status_at(found.get())).type() == S_IFLNK) return Errno{ELOOP};
  return found;
}

Result<UniqueFd> open_directory(int top, const std::string& path) {
  return open_beneath(top, path.empty() ? "." : path, O_RDONLY | O_DIRECTORY);
}

Result<UniqueFd> open_regular(int top, const std::string& path) {
  UniqueFd file = TRY(open_beneath(top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (TRY(status_at(file.get())).type() != S_IFREG) return Errno{ESTALE};
  return file;
}

Result<UniqueFd> create_file(int directory, const std::string& name) {
  unlinkat(directory, name.c_str(), 0);
  return open_beneath(directory, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
}

Result<UniqueFd> provide_directory(int parent, const std::string& name) {
  if (mkdirat(parent, name.c_str(), S_IRWXU) != 0 && errno != EEXIST) return Errno::last();
  return open_directory(parent, name);
}

Result<std::vector<std::string>> names_in(int directory) {
  std::vector<std::string> names;
  const UniqueFd cursor = TRY(open_directory(directory, ""));
  TRY(gofer::read_directory(cursor.get(), 0, [&](const dirent64& entry) {
    const std::string_view name = entry.d_name;
    if (name != "." && name != "..") names.emplace_back(name);
    return true;
  }));
  std::sort(names.begin(), names.end());
  return names;
}

Result<std::string> read_all(int file, uint64_t limit) {
  const uint64_t size = TRY(status_at(file)).size;
  if (size > limit) return Errno{EFBIG};
  std::string text(size, '\0');
  text.resize(TRY(read_chunk(file, std::as_writable_bytes(std::span(text)), 0)).size());
  return text;
}

Result<void> write_all(int file, Bytes bytes) {
  while (!bytes.empty()) bytes = bytes.subspan(TRY(host::write(file, bytes)));
  return {};
}

Result<void> copy_contents(int from, int to) {
  const uint64_t size = TRY(status_at(from)).size;
  for (uint64_t end = 0; end < size;) {
    const Result<uint64_t> data = host::seek(from, static_cast<int64_t>(end), SEEK_DATA);
    if (data.failed_with(ENXIO)) break;
    const uint64_t start = TRY(Result(data));
    end = TRY(host::seek(from, static_cast<int64_t>(start), SEEK_HOLE));
    TRY(copy_range(from, to, start, end));
  }
  return host::truncate(to, size);
}

Result<bool> have_same_contents(int one, int other) {
  const size_t size = std::min<uint64_t>(TRY(status_at(one)).size + 1, kChunkSize);
  std::vector<std::byte> buffer(2 * size);
  for (uint64_t offset = 0;;) {
    const Bytes left = TRY(read_chunk(one, MutableBytes(buffer).first(size), offset));
    const Bytes right = TRY(read_chunk(other, MutableBytes(buffer).last(size), offset));
    if (as_text(left) != as_text(right)) return false;
    if (left.size() < size) return true;
    const uint64_t next = TRY(skip_hole(one, offset + size));
    offset = std::min(next, TRY(skip_hole(other, offset + size)));
  }
}

Result<void> set_modified(int file, gofer::Time time) {
  const std::array times{timespec{0, UTIME_OMIT}, timespec{time.seconds, time.nanoseconds}};
  return checked(futimens(file, times.data()));
}

Result<void> remove_tree(int directory, const std::string& name,
                         FunctionRef<void(const Status&)> on_link) {
  return Demolition(on_link).remove(directory, name);
}

// It holds one directory open, and goes back by "..".
Result<uint64_t> space_of(int directory) {
  struct Level {
    gofer::Identity identity;
    std::vector<std::string> names;  // Those that are still to be counted.
  };
  UniqueFd here = TRY(open_directory(directory, ""));
  std::vector<Level> levels;
  const auto enter = [&]() -> Result<void> {
    std::vector<std::string> names = TRY(names_in(here.get()));
    levels.push_back({TRY(status_at(here.get())).identity, std::move(names)});
    return {};
  };
  TRY(enter());
  for (uint64_t space = 0;;) {
    if (levels.back().names.empty()) {
      levels.pop_back();
      if (levels.empty()) return space;
      here = UniqueFd(openat(here.get(), "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (!here.valid()) return Errno::last();
      if (TRY(status_at(here.get())).identity != levels.back().identity) return Errno{ESTALE};
      continue;
    }
    const std::string name = std::move(levels.back().names.back());
    levels.back().names.pop_back();
    const Status status = TRY(status_at(here.get(), name));
    space += status.space();
    if (status.type() != S_IFDIR) continue;
    here = TRY(open_directory(here.get(), name));
    TRY(enter());
  }
}

}  // namespace cordon::layer
