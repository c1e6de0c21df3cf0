// /proc/PID and /proc/PID/task/TID: their tables, their links, and their smaller files.
#include <fcntl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <charconv>

#include "sentry/fs/proc/files.h"
#include "sentry/mm/memory.h"
#include "sentry/vfs/fd_table.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/mount_namespace.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry::proc {
namespace {

using namespace synthetic;

// Descriptors.

class Descriptor final : public Thread {
 public:
  Descriptor(const Query& query, Fd fd)
      : Thread(query.about<Thread>().pids(), *target_of(query), Scope::kThread), fd_(fd) {}

  [[nodiscard]] Fd fd() const { return fd_; }
  [[nodiscard]] Result<FileRef> file() const {
    const auto owner = task();
    if (owner == nullptr || owner->resources.fds == nullptr) return Errno{ENOENT};
    return owner->fds().get_even_if_path(fd_);
  }

  [[nodiscard]] bool exists() const override { return file().ok(); }
  // A link's mode shows how its file is open.
  void describe(FileType type, Attributes& attributes) const override {
    Thread::describe(type, attributes);
    const auto open = file();
    if (type != FileType::kSymlink || !open.ok()) return;
    attributes.permissions = ((*open)->readable() ? 0500 : 0) | ((*open)->writable() ? 0300 : 0);
    attributes.size = 64;
  }

 private:
  Fd fd_;
};

std::vector<int32_t> descriptor_numbers(const Query& query) {
  std::vector<int32_t> numbers;
  if (const auto fds = target_of(query)->resources.fds) {
    for (const Fd fd : fds->open_descriptors()) numbers.push_back(fd.value);
  }
  return numbers;
}

SubjectRef find_descriptor(const Query& query, int32_t number) {
  return std::make_shared<Descriptor>(query, Fd{number});
}

Result<Path> descriptor_path(const Query& query) {
  return TRY(query.about<Descriptor>().file())->path();
}

Result<void> show_descriptor(const Query& query, Text& out) {
  const auto& descriptor = query.about<Descriptor>();
  const FileRef file = TRY(descriptor.file());
  const bool close_on_exec =
      target_of(query)->fds().close_on_exec(descriptor.fd()).value_or({}).value;
  // A stream has no position.
  const uint64_t position = file->seek(query.task, 0, SEEK_CUR).value_or(0);
  out.print("pos:\t{}\nflags:\t0{:o}\nmnt_id:\t{}\nino:\t{}\n", position,
            file->flags() | (close_on_exec ? O_CLOEXEC : 0), file->path().mount->id(),
            TRY(file->inode().attributes(query.task)).number);
  out.append(TRY(file->details(query.task)));
  return {};
}

constexpr Series kDescriptorLinks{magic_link("", descriptor_path).guarded_by(inspection),
                                  descriptor_numbers, find_descriptor};
constexpr Directory kFd{{}, &kDescriptorLinks};
constexpr Series kDescriptorFiles{file("", show_descriptor).guarded_by(inspection),
                                  descriptor_numbers, find_descriptor};
constexpr Directory kFdInfo{{}, &kDescriptorFiles};

// Places.

template <Path FsContext::*Place>
Result<Path> context_path(const Query& query) {
  const auto context = target_of(query)->resources.fs;
  if (context == nullptr) return Errno{ENOENT};
  return (*context).*Place;
}

Result<Path> executable_path(const Query& query) {
  const auto memory = target_of(query)->resources.memory;
  if (memory == nullptr || memory->image().executable == nullptr) return Errno{ENOENT};
  return memory->image().executable->path();
}

// With their text ready to print.
Result<std::vector<MountDescription>> visible_mounts(const Query& query) {
  const auto target = target_of(query);
  if (target->resources.fs == nullptr) return Errno{EINVAL};
  auto mounts = target->namespaces().mounts->describe(target->fs().root);
  for (MountDescription& mount : mounts) {
    for (std::string* field : {&mount.root, &mount.mount_point, &mount.source}) {
      *field = octal_escaped(*field, " \t\n\\");
    }
  }
  return mounts;
}

Result<void> show_mounts(const Query& query, Text& out) {
  for (const MountDescription& mount : TRY(visible_mounts(query))) {
    out.print("{} {} {} {} 0 0\n", mount.source, mount.mount_point, mount.type, mount.flags.text());
  }
  return {};
}

Result<void> show_mountinfo(const Query& query, Text& out) {
  for (const MountDescription& mount : TRY(visible_mounts(query))) {
    out.print("{} {} {}:{} {} {} {} - {} {} {}\n", mount.id, mount.parent_id, major(mount.device),
              minor(mount.device), mount.root, mount.mount_point, mount.flags.text(), mount.type,
              mount.source, mount.flags.read_only ? "ro" : "rw");
  }
  return {};
}

// Settings.

Result<void> show_name(const Query& query, Text& out) {
  out.print("{}\n", target_of(query)->settings.name);
  return {};
}

Result<void> store_name(const Query& query, std::string_view text) {
  constexpr size_t kMaxNameSize = 15;
  const auto target = target_of(query);
  if (&target->process() != &query.task.process()) return Errno{EINVAL};
  target->settings.name = text.substr(0, std::min(text.find('\0'), kMaxNameSize));
  return {};
}

Result<void> show_oom_adjustment(const Query& query, Text& out) {
  out.print("{}\n", target_of(query)->process().settings.oom_score_adjustment);
  return {};
}

Result<void> store_oom_adjustment(const Query& query, std::string_view text) {
  constexpr int32_t kExtreme = 1000;
  constexpr std::string_view kBlank(" \t\n\0", 4);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n+"), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlank) + 1);
  int32_t wanted = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), wanted);
  if (error != std::errc() || end != text.end()) return Errno{EINVAL};
  if (wanted < -kExtreme || wanted > kExtreme) return Errno{EINVAL};

  int32_t& adjustment = target_of(query)->process().settings.oom_score_adjustment;
  if (wanted < std::min(adjustment, 0) && !query.task.credentials().has(CAP_SYS_RESOURCE)) {
    return Errno{EACCES};
  }
  adjustment = wanted;
  return {};
}

// Every task is in the root of the one hierarchy.
Result<void> show_cgroup(const Query& /*query*/, Text& out) {
  out.append("0::/\n");
  return {};
}

// What Linux says when it has no symbol for the place where a task waits.
Result<void> show_wchan(const Query& /*query*/, Text& out) {
  out.append("0");
  return {};
}

Result<void> show_personality(const Query& query, Text& out) {
  out.print("{:08x}\n", target_of(query)->process().settings.personality);
  return {};
}

Result<void> show_timer_slack(const Query& query, Text& out) {
  out.print("{}\n", target_of(query)->settings.timer_slack);
  return {};
}

// Threads.

// A child whose creator has gone passes to the leader.
Result<void> show_children(const Query& query, Text& out) {
  const auto target = target_of(query);
  const Process& process = target->process();
  for (const auto& child : process.children()) {
    const auto creator = child->leader().creator.lock();
    const bool kept = creator != nullptr && &creator->process() == &process &&
                      creator->state() != Task::State::kExited;
    if ((kept ? creator.get() : &process.leader()) == target.get()) {
      out.print("{} ", shown(query, child->global_pid()));
    }
  }
  return {};
}

std::vector<int32_t> thread_numbers(const Query& query) {
  const Process& process = target_of(query)->process();
  std::vector<int32_t> numbers{shown(query, process.global_pid())};
  for (const Task* task : process.tasks()) {
    if (task != &process.leader()) numbers.push_back(shown(query, task->global_tid()));
  }
  return numbers;
}

SubjectRef find_thread(const Query& query, int32_t number) {
  const auto target = target_of(query);
  const auto pids = query.about<Thread>().pids();
  const auto thread = pids->find_task(Pid{number});
  if (thread == nullptr || &thread->process() != &target->process()) return nullptr;
  return std::make_shared<Thread>(pids, *thread, Thread::Scope::kThread);
}

uint32_t count_threads(const Query& query) {
  const auto target = query.about<Thread>().task();
  return target != nullptr ? static_cast<uint32_t>(thread_count(target->process())) : 0;
}

extern const Directory kThreadDirectory;
constexpr Series kEachThread{directory("", kThreadDirectory), thread_numbers, find_thread,
                             count_threads};
constexpr Directory kThreads{{}, &kEachThread};

// Only a process has the first of these, and only a thread the last.
constexpr std::array kEntries{
    directory("task", kThreads),
    file("auxv", show_auxv, 0400).as(synthetic::Entry::Manner::kMemory).guarded_by(inspection),
    file("cgroup", show_cgroup),
    file("cmdline", show_cmdline).as(synthetic::Entry::Manner::kMemory),
    setting("comm", show_name, store_name),
    magic_link("cwd", context_path<&FsContext::cwd>).guarded_by(inspection),
    file("environ", show_environ, 0400)
        .as(synthetic::Entry::Manner::kMemory)
        .guarded_by(inspection),
    magic_link("exe", executable_path).guarded_by(inspection),
    directory("fd", kFd, 0500).guarded_by(inspection),
    directory("fdinfo", kFdInfo).guarded_by(inspection),
    setting("gid_map", show_gid_map, store_gid_map),
    file("limits", show_limits),
    file("maps", show_maps).guarded_by(inspection),
    custom_file("mem", open_memory, 0600).guarded_by(inspection),
    file("mountinfo", show_mountinfo).as(synthetic::Entry::Manner::kWatched),
    file("mounts", show_mounts).as(synthetic::Entry::Manner::kWatched),
    directory("net", kNetDirectory),
    directory("ns", kNamespaceDirectory, 0511),
    setting("oom_score_adj", show_oom_adjustment, store_oom_adjustment),
    file("personality", show_personality, 0400).guarded_by(inspection),
    magic_link("root", context_path<&FsContext::root>).guarded_by(inspection),
    setting("setgroups", show_setgroups, store_setgroups),
    file("smaps", show_smaps).guarded_by(inspection),
    file("stat", show_stat),
    file("statm", show_statm),
    file("status", show_status),
    file("timerslack_ns", show_timer_slack).guarded_by(inspection),
    setting("uid_map", show_uid_map, store_uid_map),
    file("wchan", show_wchan),
    file("children", show_children),
};
constexpr Directory kThreadDirectory{std::span(kEntries).last(kEntries.size() - 1)};

}  // namespace

constexpr Directory kProcessDirectory{std::span(kEntries).first(kEntries.size() - 1)};

}  // namespace cordon::sentry::proc
