#include "sentry/loader/program.h"

#include <algorithm>

#include "sentry/kernel/task.h"
#include "sentry/loader/script.h"
#include "sentry/vfs/open.h"

namespace cordon::sentry {
namespace {

constexpr int kMaxInterpreters = 5;

// A file's first page, which usually holds all that exec reads.
class FileStart {
 public:
  FileStart(Task& task, FileRef file) : task_(task), file_(std::move(file)) {}

  Result<void> read() {
    Sink sink(bytes_);
    size_ = TRY(file_->read_at(task_, sink, 0));
    return {};
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::string_view text() const { return as_text(bytes_).substr(0, kFileStartSize); }

  Result<Executable> as_elf() {
    const auto read_exactly = [&](MutableBytes into, uint64_t offset) -> Result<void> {
      if (offset > INT64_MAX - into.size()) return Errno{EINVAL};
      Sink sink(into);
      const size_t size = offset + into.size() <= size_
                              ? TRY(sink.put(Bytes(bytes_).subspan(offset)))
                              : TRY(file_->read_at(task_, sink, offset));
      if (size != into.size()) return Errno{EIO};
      return {};
    };
    ElfImage image = TRY(parse_elf(bytes_, read_exactly));
    return Executable{file_, std::move(image)};
  }

 private:
  Task& task_;
  FileRef file_;
  std::array<std::byte, kPageSize> bytes_{};
  size_t size_ = 0;
};

Result<FileRef> open_interpreter(Task& task, Program& program, const std::string& path) {
  program.last_interpreter = path;
  return open_executable(task, kCurrentDirectory, path, 0);
}

Result<Executable> read_loader(Task& task, Program& program) {
  FileStart start(task, TRY(open_interpreter(task, program, program.executable.image.interpreter)));
  TRY(start.read());
  constexpr size_t kElfHeaderSize = 64;
  if (start.size() < kElfHeaderSize) return Errno{EIO};
  auto loader = start.as_elf();
  if (!loader.ok()) return Errno{ELIBBAD};
  return loader;
}

Result<void> check_argument_space(const Task& task, const Program& program) {
  uint64_t size = program.name.size() + 1;
  for (const auto* strings : {&program.arguments, &program.environment}) {
    for (const std::string& text : *strings) {
      if (text.size() >= kMaxArgumentSize) return Errno{E2BIG};
      size += text.size() + 1 + sizeof(Address);
    }
  }
  if (size > argument_space(task)) return Errno{E2BIG};
  return {};
}

}  // namespace

uint64_t argument_space(const Task& task) {
  return std::clamp(task.process().limit(RLIMIT_STACK).soft / 4, 128 * kKiB, 6 * kMiB);
}

Result<void> prepare_program(Task& task, Program& program, FileRef file) {
  auto& arguments = program.arguments;
  if (arguments.empty()) arguments.emplace_back();
  std::string path = program.name;
  for (int depth = 0;; ++depth) {
    TRY(check_argument_space(task, program));
    if (depth > kMaxInterpreters) return Errno{ELOOP};
    FileStart start(task, std::move(file));
    TRY(start.read());
    if (!start.text().starts_with("#!")) {
      program.executable = TRY(start.as_elf());
      break;
    }
    const InterpreterLine line = TRY(parse_interpreter_line(start.text()));
    if (program.name_will_vanish) return Errno{ENOENT};
    arguments.front() = std::exchange(path, line.path);
    if (line.argument) arguments.insert(arguments.begin(), *line.argument);
    arguments.insert(arguments.begin(), line.path);
    file = TRY(open_interpreter(task, program, line.path));
  }
  if (program.executable.image.has_interpreter) program.loader = TRY(read_loader(task, program));
  return {};
}

}  // namespace cordon::sentry
