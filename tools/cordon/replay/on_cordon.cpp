#include "tools/cordon/replay/on_cordon.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "platform/base/ascii.h"
#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "tools/cordon/replay/conditions.h"
#include "tools/cordon/replay/files.h"
#include "tools/cordon/sandbox/sandbox.h"
#include "tools/fuzz/program/world.h"

namespace cordon::replay {
namespace {

using sandbox::Sandbox;

// Returns the board's file.
Outcome<UniqueFd> make_trees(const std::string& top, const BoardFile& board) {
  for (const char* name : {"/root", "/store"}) TRY(make_directory(top + name));
  TRY(make_root(top + "/root"));
  for (const std::string_view name : split("/rw /ro /kept", ' ')) {
    TRY(make_directory(top + std::string(name)));
    TRY(make_samples(top + std::string(name)));
  }
  return make_file(top + "/board", 0666, board.contents());
}

sandbox::Container container_for(const std::string& top, const Script& script) {
  using control::KernelTree, control::Sharing;
  sandbox::Container container{.host_name = std::string(kHostName),
                               .scratch_directory = top,
                               .exports = {{.path = top + "/store", .is_private = true}},
                               .kinship = {.has_built_in_init = false}};
  container.mount_host({.path = top + "/root"}, "/", Sharing::kCopyOnWrite);
  container.mount_host({.path = top + "/rw"}, "/rw", Sharing::kReadWrite);
  container.mount_host({.path = top + "/ro"}, "/ro", Sharing::kReadOnly);
  container.mount_host({.path = top + "/kept"}, "/kept", Sharing::kCopyOnWrite);
  container.mounts.back().store = control::Store{0, "layer"};
  container.mount_host({.path = top + "/board"}, std::string(BoardFile::path()),
                       Sharing::kReadWrite);
  container.mounts.push_back({"/tmp", control::Tmpfs{}});
  container.mounts.push_back({"/dev", KernelTree::kDev});
  container.mounts.push_back({"/dev/pts", KernelTree::kDevpts});
  container.mounts.push_back({"/proc", KernelTree::kProc});
  if (script.is_for_comparison) return container;
  container.mounts.push_back({"/sys", KernelTree::kSys});
  container.mounts.push_back({"/sys/fs/cgroup", KernelTree::kCgroup});
  return container;
}

control::Command command_for(const Script& script) {
  control::Command command{.arguments = {std::string(program::kGuestPath)},
                           .directory = "/tmp",
                           .capabilities = ~uint64_t{0},
                           .leads_session = true};
  if (!script.is_for_comparison) return command;
  command.capabilities = command.bounding_capabilities = compared_capabilities();
  command.no_new_privileges = true;
  command.limits = compared_limits();
  return command;
}

Outcome<std::unique_ptr<Sandbox>> start(const Script& script, sandbox::Isolation isolation,
                                        const std::string& top) {
  const sandbox::Limits limits{
      .memory = kGiB, .disk = kComparedDisk, .time = Duration::seconds(kTimeLimitSeconds)};
  control::Configuration configuration = sandbox::configuration_for(limits, top);
  if (!script.is_for_comparison) {
    // The fuzzer's, which some of its programs depend on reaching. One more task is the director.
    configuration.heap_limit = program::kHeapLimit;
    configuration.disk_limit = program::kDiskLimit;
    configuration.task_limit = program::kTaskLimit + 1;
  }
  return Sandbox::start(isolation, configuration, limits);
}

// A failure is the sandbox's.
Outcome<void> await_end(Sandbox& sandbox) {
  for (;;) {
    while (const auto event = TRY(sandbox.next_event())) {
      if (std::holds_alternative<control::Exited>(*event)) return {};
      if (const auto* line = std::get_if<control::LogLine>(&*event)) log_line(line->text);
      if (const auto* refusal = std::get_if<control::Refused>(&*event)) {
        if (!refusal->preparation.empty()) return Failure{refusal->preparation};
        return failure("cannot execute the guest", Errno{refusal->error});
      }
    }
    ignore(host::poll(sandbox.fd(), POLLIN, -1));  // next_event says what is wrong.
  }
}

}  // namespace

Outcome<Trace> run_on_cordon(const Script& script, sandbox::Isolation isolation,
                             const std::string& scratch) {
  using Kind = control::Stream::Kind;
  const auto tree = TRY(TemporaryTree::create(scratch));
  const std::string& top = tree->path();
  const auto sandbox = TRY(start(script, isolation, top));
  const BoardFile board(script);
  const UniqueFd board_file = TRY(make_trees(top, board));
  const Pipe input = TRY(Pipe::create(O_NONBLOCK));
  const Pipe output = TRY(Pipe::create(O_NONBLOCK));
  const UniqueFd errors = TRY(make_file(top + "/errors", 0644));
  unlink((top + "/errors").c_str());
  TRY(sandbox->spawn(TRY(sandbox->create_container(container_for(top, script))),
                     command_for(script),
                     {{{Kind::kHostPipe, input.reader.get()},
                       {Kind::kHostPipe, output.writer.get()},
                       {Kind::kHostFile, errors.get()}}}));

  const Outcome<void> end = await_end(*sandbox);
  const sandbox::Overrun overrun = end.ok() ? sandbox::Overrun::kNone : sandbox->overrun();
  sandbox->end();
  Trace trace = TRY(board.read_trace(board_file.get()));
  if (!trace.has_started) return end.ok() ? Failure{"the guest could not start"} : end.error();
  if (overrun != sandbox::Overrun::kNone) {
    trace.end = Trace::End::kCutShort;
    trace.reason = overrun == sandbox::Overrun::kTime ? kOutOfTime : "it used over 1 GiB of memory";
  } else if (!end.ok()) {
    trace.end = Trace::End::kSentryDied;
    trace.reason = end.error().message;
  }
  return trace;
}

}  // namespace cordon::replay
