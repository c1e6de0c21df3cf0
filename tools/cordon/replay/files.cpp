#include "tools/cordon/replay/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "platform/base/ascii.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "platform/base/processes.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/text/text.h"
#include "tools/fuzz/program/world.h"

extern "C" const std::byte cordon_replay_guest_start[], cordon_replay_guest_end[];

namespace cordon::replay {
namespace {

Outcome<void> made(const std::string& path, bool has_worked) {
  if (!has_worked) return failure("cannot make " + path, Errno::last());
  return {};
}

Outcome<void> make_sample(const std::string& top, const program::SampleFile& sample) {
  const std::string path = join_path(top, sample.path);
  const mode_t permissions = sample.mode & ALLPERMS;
  std::string text;
  for (uint32_t count = 0; count < sample.repeats; ++count) text += sample.text;
  if (S_ISDIR(sample.mode)) return make_directory(path, permissions);
  if (S_ISLNK(sample.mode)) return made(path, symlink(text.c_str(), path.c_str()) == 0);
  if (S_ISFIFO(sample.mode)) {
    return made(path, mkfifo(path.c_str(), 0) == 0 && chmod(path.c_str(), permissions) == 0);
  }
  TRY(make_file(path, permissions, text_bytes(text)));
  return {};
}

[[noreturn]] void remove_at_end(const std::string& parent, const std::string& name, int lifeline) {
  constexpr int kAttempts = 20;
  constexpr useconds_t kPause = 50'000;
  setsid();
  dup2(lifeline, STDIN_FILENO);
  close(STDOUT_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  std::array<std::byte, 1> nothing{};
  ignore(host::read(STDIN_FILENO, nothing));  // It returns when the other end is closed.

  // If the launcher was killed, the gofer may be at work for a moment more.
  const UniqueFd directory(open(parent.c_str(), O_PATH | O_DIRECTORY));
  for (int attempt = 1;; ++attempt, usleep(kPause)) {
    const Result<void> removed = layer::remove_tree(directory.get(), name);
    if (removed.ok()) _exit(0);
    if (attempt < kAttempts) continue;
    log_line(failure("cannot remove " + join_path(parent, name), removed.error()).message);
    _exit(1);
  }
}

}  // namespace

Outcome<void> make_directory(const std::string& path, mode_t mode) {
  return made(path, mkdir(path.c_str(), S_IRWXU) == 0 && chmod(path.c_str(), mode) == 0);
}

Outcome<UniqueFd> make_file(const std::string& path, mode_t mode, Bytes contents) {
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0));
  TRY(made(path, file.valid() && fchmod(file.get(), mode) == 0));
  TRY(layer::write_all(file.get(), contents).context("cannot write " + path));
  return file;
}

Outcome<void> make_samples(const std::string& top) {
  for (const program::SampleFile& sample : program::kSampleFiles) TRY(make_sample(top, sample));
  return {};
}

Outcome<void> make_root(const std::string& top) {
  for (const std::string_view name : split("bin cow dev kept proc ro rw sys tmp", ' ')) {
    TRY(make_directory(join_path(top, name)));
  }
  TRY(make_file(top + std::string(program::kGuestPath), 0755,
                {cordon_replay_guest_start, cordon_replay_guest_end}));
  return make_samples(top + "/cow");
}

Outcome<std::unique_ptr<TemporaryTree>> TemporaryTree::create(const std::string& parent) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure("cannot make a pipe", Errno::last());
  const UniqueFd far_end(ends[0]);
  UniqueFd lifeline(ends[1]);

  // No signal comes between the directory and its janitor, and none ever reaches the janitor.
  sigset_t all, before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const Defer restore([&] { sigprocmask(SIG_SETMASK, &before, nullptr); });
  std::string path = join_path(parent, "cordon-replay.XXXXXX");
  TRY(made("a directory in " + parent, mkdtemp(path.data()) != nullptr));
  const pid_t janitor = fork();
  if (janitor == 0) remove_at_end(parent, layer::name_of(path), far_end.get());
  if (janitor < 0) {
    const Errno error = Errno::last();
    rmdir(path.c_str());
    return failure("cannot start a process", error);
  }
  return std::make_unique<TemporaryTree>(path, janitor, std::move(lifeline));
}

TemporaryTree::~TemporaryTree() {
  lifeline_.reset();
  host::reap(janitor_);
}

}  // namespace cordon::replay
