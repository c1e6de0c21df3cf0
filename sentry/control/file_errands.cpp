// Errands that look at files, or change them.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "sentry/control/errand.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/metadata.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/operations.h"

namespace cordon::sentry {
namespace {

namespace errand = control::errand;

std::string parent_of(const std::string& path) {
  return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string child_of(const std::string& directory, const std::string& name) {
  return directory.ends_with('/') ? directory + name : directory + "/" + name;
}

// A walk holds a list for each level, so they go on its `charge`.
Result<std::vector<std::string>> names_in(Task& task, const std::string& path, Charge& charge) {
  const FileRef directory = TRY(open_file(task, kCurrentDirectory, path, O_RDONLY | O_DIRECTORY));
  std::vector<std::string> names;
  for (bool has_more = true; std::exchange(has_more, false);) {
    TRY(directory->list(
        task,
        [&](std::span<const DirectoryEntry> entries, uint64_t /*position*/) -> Result<size_t> {
          for (const DirectoryEntry& entry : entries) {
            TRY(charge.resize(charge.amount() + 2 * sizeof(std::string) + entry.name.size()));
            if (entry.name != "." && entry.name != "..") names.push_back(entry.name);
          }
          has_more = !entries.empty();
          return entries.size();
        }));
  }
  std::ranges::sort(names);
  return names;
}

Result<void> make_parents(Task& task, const std::string& path) {
  if (!resolve(task, kCurrentDirectory, parent_of(path)).failed_with(ENOENT)) return {};
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const auto made = make_directory(task, kCurrentDirectory, path.substr(0, end), ACCESSPERMS);
    if (!made.ok() && !made.failed_with(EEXIST)) return made.error();
  }
  return {};
}

Result<void> remove_tree(Task& task, const std::string& path, uint32_t depth) {
  const Result<Path> found = resolve(task, kCurrentDirectory, path, {.follow = false});
  if (found.failed_with(ENOENT)) return {};
  if (TRY(Result<Path>(found)).inode().type() != FileType::kDirectory) {
    return remove_file(task, kCurrentDirectory, path);
  }
  const Result<void> removed = remove_directory(task, kCurrentDirectory, path);
  if (!removed.failed_with(ENOTEMPTY)) return removed;
  if (depth == 0) return Errno{ENAMETOOLONG};
  Charge charge(task.kernel().heap());
  for (const std::string& name : TRY(names_in(task, path, charge))) {
    TRY(remove_tree(task, child_of(path, name), depth - 1));
  }
  return remove_directory(task, kCurrentDirectory, path);
}

// Anything else might never give an answer.
Result<FileRef> open_regular(Task& task, const std::string& path, uint32_t flags) {
  const Path found = TRY(resolve(task, kCurrentDirectory, path));
  if (found.inode().type() == FileType::kDirectory) return Errno{EISDIR};
  if (found.inode().type() != FileType::kRegular) return Errno{EINVAL};
  return open_path(task, found, flags | O_NONBLOCK);
}

Result<void> write_all(Task& task, File& file, Bytes bytes) {
  for (Source source(bytes); source.remaining() != 0;) {
    if (TRY(file.write(task, source)) == 0) return Errno{EIO};
  }
  return {};
}

Result<void> for_each_piece(Task& task, File& file, FunctionRef<Result<void>(Bytes)> take) {
  std::vector<std::byte> buffer(errand::Data::kMaxSize);
  for (;;) {
    Sink sink(buffer);
    const size_t size = TRY(file.read(task, sink));
    if (size == 0) return {};
    TRY(take(Bytes(buffer).first(size)));
  }
}

Result<FileRef> open_draft(Task& task, const std::string& directory) {
  return open_file(task, kCurrentDirectory, directory, O_RDWR | O_TMPFILE, DEFFILEMODE);
}

// Those who watch are told what they would be if it had been written there.
Result<void> give_name(Task& task, const File& draft, const std::string& path) {
  TRY(make_link(task, kCurrentDirectory, path, draft.path()));
  const Result<Path> named = resolve(task, kCurrentDirectory, path, {.follow = false});
  if (!named.ok()) return {};
  notify(*named->dentry, IN_MODIFY);
  notify_closed(*named->dentry, /*was_writable=*/true);
  return {};
}

// Room is found first, so that a full disk leaves the old bytes.
Result<void> overwrite(Task& task, File& file, File& draft) {
  const uint64_t size = TRY(draft.inode().attributes(task)).size;
  if (size != 0) {
    const Result<void> reserved = change_space(task, file.path(), FALLOC_FL_KEEP_SIZE, 0, size);
    if (reserved.failed_with(ENOSPC) || reserved.failed_with(EDQUOT)) return reserved;
  }
  TRY(draft.seek(task, 0, SEEK_SET));
  TRY(for_each_piece(task, draft, [&](Bytes bytes) { return write_all(task, file, bytes); }));
  return TRY(file.inode().attributes(task)).size > size ? change_size(task, file.path(), size)
                                                        : Result<void>();
}

}  // namespace

Result<errand::Entry> Errand::describe(Task& task, const std::string& path) {
  const Path found = TRY(resolve(task, kCurrentDirectory, path, {.follow = false}));
  const Attributes file = TRY(found.inode().attributes(task));
  Entry entry{.path = path,
              .mode = type_bits(found.inode().type()) | file.permissions,
              .uid = file.uid,
              .gid = file.gid,
              .size = file.size,
              .modified = Duration::seconds(file.modified.seconds) +
                          Duration::nanoseconds(file.modified.nanoseconds)};
  if (!S_ISLNK(entry.mode)) return entry;
  entry.link_target = found.inode().read_link(task).value_or("");
  const Result<Path> target = resolve(task, kCurrentDirectory, path);
  if (target.ok()) entry.target_mode = type_bits(target->inode().type());
  return entry;
}

Result<void> Errand::walk(Task& task, const std::string& path, uint32_t depth,
                          FunctionRef<Result<void>(const Entry&)> visit) {
  Charge charge(task.kernel().heap());
  for (const std::string& name : TRY(names_in(task, path, charge))) {
    // It may have gone meanwhile.
    const Result<Entry> entry = describe(task, child_of(path, name));
    if (!entry.ok()) continue;
    TRY(visit(*entry));
    if (depth <= 1 || !S_ISDIR(entry->mode)) continue;
    const Result<void> walked = walk(task, entry->path, depth - 1, visit);
    if (!walked.failed_with(ENOENT) && !walked.failed_with(EACCES)) TRY(walked);
  }
  return {};
}

Result<void> Errand::carry_out(Task& task, const errand::Describe& action) {
  return reply(task, TRY(describe(task, action.path)));
}

Result<void> Errand::carry_out(Task& task, const errand::List& action) {
  return walk(task, action.path, std::min(action.depth, errand::kMaxDepth),
              [&](const Entry& entry) { return reply(task, entry); });
}

Result<void> Errand::carry_out(Task& task, const errand::MakeDirectory& action) {
  TRY(make_parents(task, action.path));
  TRY(make_directory(task, kCurrentDirectory, action.path, ACCESSPERMS));
  return reply(task, TRY(describe(task, action.path)));
}

Result<void> Errand::carry_out(Task& task, const errand::Move& action) {
  TRY(describe(task, action.from));
  TRY(make_parents(task, action.to));
  TRY(rename_file(task, kCurrentDirectory, action.from, kCurrentDirectory, action.to,
                  RenameMode{}));
  return reply(task, TRY(describe(task, action.to)));
}

Result<void> Errand::carry_out(Task& task, const errand::Remove& action) {
  return remove_tree(task, action.path, errand::kMaxDepth);
}

Result<void> Errand::carry_out(Task& task, const errand::Read& action) {
  return for_each_piece(task, *TRY(open_regular(task, action.path, O_RDONLY)), [&](Bytes bytes) {
    return reply(task, errand::Data{std::string(as_text(bytes))});
  });
}

Result<void> Errand::receive_into(Task& task, File& file) {
  TRY(reply(task, errand::Done{}));
  for (;;) {
    const Channel::Message message = TRY(unlocked(task, [&] { return channel_.receive(); }));
    if (message.bytes.empty()) return {};
    TRY(write_all(task, file, message.bytes));
  }
}

// The bytes wait in a nameless file, so that an upload that fails leaves none of them.
Result<void> Errand::carry_out(Task& task, const errand::Write& action) {
  const std::string& path = action.path;
  TRY(make_parents(task, path));
  const Result<FileRef> old = open_regular(task, path, O_WRONLY);
  if (!old.ok() && !old.failed_with(ENOENT)) return old.error();

  Result<FileRef> draft = open_draft(task, parent_of(path));
  const bool can_be_named = draft.ok();
  if (!can_be_named && (old.ok() || draft.failed_with(EOPNOTSUPP)))
    draft = open_draft(task, "/tmp");
  const FileRef bytes = TRY(draft);
  TRY(receive_into(task, *bytes));

  const Result<void> named = can_be_named ? give_name(task, *bytes, path) : Errno{EEXIST};
  if (!named.failed_with(EEXIST)) return named;
  // An old file keeps its inode, as it would for a program.
  Result<FileRef> file = open_regular(task, path, O_WRONLY);
  if (file.failed_with(ENOENT))
    file = open_file(task, kCurrentDirectory, path, O_WRONLY | O_CREAT | O_NONBLOCK, DEFFILEMODE);
  return overwrite(task, *TRY(file), *bytes);
}

}  // namespace cordon::sentry
