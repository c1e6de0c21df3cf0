// The calls of a fallen sentry, through the real threads, dispatch and handlers of the microVM's
// monitor. Their registers and the memory that they point to are hostile. The platform and the
// clock are mocks; the files are real pipes, sockets and memory files, none of which blocks.
//
// The first byte says whether there is a shim, and the rest is a series of steps (script.h). Where
// a call waits or does something slow, the next steps may be another thread's, until that one ends.
// Beyond memory safety:
//   - the platform is called only as platform.h allows, and runs nothing outside ring 3;
//   - the sentry's own space gets no code and no file, and no unfilled buffer reaches the VM;
//   - a call with a wrong handle or a value past its limit fails, and changes no register but rax;
//   - a new handle was not open, and no limit is passed;
//   - once every handle is closed, each quota is whole and no descriptor is left.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "kvm/microvm/monitor/handlers.h"
#include "platform/base/host_io.h"
#include "tools/fuzz/targets/monitor/mock_host.h"
#include "tools/fuzz/targets/monitor/mock_platform.h"
#include "tools/fuzz/targets/monitor/script.h"

namespace cordon::fuzz {
namespace {

using namespace microvm;
using Reason = platform::Stop::Reason;

// Low enough for a short input to reach.
constexpr Limits kLimits{
    .handles = 20, .threads = 6, .spaces = 4, .contexts = 4, .buffered = 96 * kKiB};
constexpr Range kShim{{0x2000'0000'0000}, {0x2000'0001'0000}};

// Of the lowest numbers, which are those that the host gives out.
std::vector<bool> open_descriptors() {
  std::array<pollfd, 128> requests{};
  for (int fd = 0; pollfd & request : requests) request.fd = fd++;
  CHECK(TEMP_FAILURE_RETRY(poll(requests.data(), requests.size(), 0)) >= 0);
  std::vector<bool> open;
  open.reserve(requests.size());
  for (const pollfd& request : requests) open.push_back((request.revents & POLLNVAL) == 0);
  return open;
}

// Both ends of each, so that the sentry can be its own peer.
std::vector<UniqueFd> create_files() {
  std::array<int, 6> fds{};
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, &fds[0]) == 0);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, &fds[2]) == 0);
  CHECK(pipe2(&fds[4], O_NONBLOCK) == 0);
  std::vector<UniqueFd> files(fds.begin(), fds.end());
  files.push_back(host::create_memory_file(kPageSize).take());
  return files;
}

class Trial final : Director {
 public:
  Trial(Bytes input, bool has_shim) : script_(input, platform_.sentry_memory, handles_) {
    if (has_shim) machine_.loaded = {.shim = kShim, .shim_entry = kShim.start};
    for (UniqueFd& file : create_files()) {
      note_issued(machine_.handles.add_file(std::move(file)).take(), Object::kFile);
    }
  }

  void play() {
    // The monitor exits when its last thread ends, so one outlasts the others.
    std::shared_ptr<Thread> last = Thread::create(machine_, {}).take();
    while (run_a_thread()) {
    }
    for (const auto& [handle, object] : handles_) {
      CHECK(dispatch(*last, Call::kClose, {static_cast<uint64_t>(handle)}).ok());
    }
    last.reset();
    check_that_all_is_back();
  }

 private:
  // A thread that is running, or is in a call that lets those after it run.
  struct Turn {
    std::optional<Step> step;
    Registers registers;  // As the step left them.
  };

  // One that the sentry has started, or else one that it could have. Returns whether there was any.
  bool run_a_thread() {
    turns_.emplace_back();
    std::function<void()> body;
    if (!host_.unstarted.empty()) {
      body = std::move(host_.unstarted.front());
      host_.unstarted.pop_front();
    } else if (!script_.is_over()) {
      if (auto made = Thread::create(machine_, {}); made.ok()) {
        body = [thread = made.take()] { thread->run(); };
      }
    }
    if (body) body();
    turns_.pop_back();
    return body != nullptr;
  }

  Step* current_step() {
    return turns_.empty() || !turns_.back().step ? nullptr : &*turns_.back().step;
  }

  void let_others_run() override {
    Step* step = current_step();
    if (step == nullptr || step->pause == 0) return;
    if (--step->pause == 0) run_a_thread();
  }

  bool host_should_fail() override {
    return current_step() != nullptr && current_step()->host_fails;
  }

  bool should_spoil_arguments() override { return current_step()->arguments_change; }

  platform::Stop run_sentry(Registers& registers) override {
    Turn& turn = turns_.back();
    if (turn.step) check_return(*turn.step, turn.registers, registers);
    CHECK(platform_.guest_spaces <= kLimits.spaces &&
          platform_.guest_contexts <= kLimits.contexts &&
          platform_.sentry_threads <= kLimits.threads);

    const Step& step = turn.step.emplace(script_.next());
    Registers& r = registers;
    std::tie(r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9) = std::tuple_cat(step.arguments);
    r.rax = step.number;
    turn.registers = registers;
    return {step.reason, static_cast<int32_t>(step.number)};
  }

  void check_return(const Step& step, Registers expected, const Registers& registers) {
    const bool is_native = step.reason == Reason::kSyscall;
    if (is_native && step.number - kFirstCall < kCallCount) {
      check_result(step, static_cast<int64_t>(registers.rax));
      expected.rax = registers.rax;
    } else if (is_native && step.number - kFirstCall >= kEndOfCallRange - kFirstCall &&
               !machine_.loaded.shim.empty()) {
      expected.rax = static_cast<uint64_t>(static_cast<int32_t>(step.number));
      expected.r11 = expected.rflags;
      expected.rcx = std::exchange(expected.rip, kShim.start.value);
    } else if (step.reason != Reason::kInterrupted) {
      expected.rax = static_cast<uint64_t>(-ENOSYS);
    }
    CHECK(std::memcmp(&registers, &expected, sizeof expected) == 0);
  }

  void check_result(const Step& step, int64_t result) {
    CHECK(result >= -EHWPOISON && result != -EINTR);
    if (result < 0) return;
    CHECK(!step.must_fail);
    const auto count = static_cast<uint64_t>(result);
    const auto& arguments = step.arguments;
    switch (Call{step.number}) {
      case Call::kClose: handles_.erase(static_cast<int64_t>(arguments[0])); break;
      case Call::kCreateSpace: note_issued(result, Object::kSpace); break;
      case Call::kCreateContext: note_issued(result, Object::kContext); break;
      case Call::kCreateMemoryFile: note_issued(result, Object::kFile); break;
      case Call::kReceive: note_received({arguments[1]}, count); break;
      case Call::kWake:
      case Call::kWaitEvents: CHECK(count <= arguments[1]); break;
      case Call::kRead:
      case Call::kWrite: CHECK(count <= arguments[2]); break;
      case Call::kCopy: CHECK(count <= arguments[4]); break;
      // The host's times and inode numbers must not become a later call's arguments.
      case Call::kStatus: platform_.sentry_memory.write({arguments[1]}, bytes_of(Status{})); break;
      default: break;
    }
  }

  void note_issued(int64_t handle, Object object) {
    CHECK(handle >= 0 && handle < kLimits.handles);
    CHECK(handles_.emplace(handle, object).second);
  }

  void note_received(Address description, uint64_t size) {
    Packet packet{};
    CHECK(platform_.sentry_memory.read(description, mutable_bytes_of(packet)) == sizeof packet);
    CHECK(size <= packet.parts[0].size + packet.parts[1].size);
    for (const Handle handle : std::span(packet.handles).first(packet.handle_count)) {
      note_issued(handle, Object::kFile);
    }
  }

  void check_that_all_is_back() {
    CHECK(platform_.guest_spaces + platform_.guest_contexts + platform_.sentry_threads == 0);
    const auto is_whole = [](Quota& quota, uint64_t limit) {
      return quota.take(limit).ok() && !quota.take(limit + 1).ok();
    };
    CHECK(is_whole(machine_.threads, kLimits.threads));
    CHECK(is_whole(machine_.spaces, kLimits.spaces));
    CHECK(is_whole(machine_.contexts, kLimits.contexts));
    CHECK(is_whole(machine_.buffered, kLimits.buffered));
    for (uint32_t count = 0; count < kLimits.handles; ++count) {
      CHECK(machine_.handles.add_file({}).ok());
    }
  }

  MockPlatform platform_{*this};
  MockHost host_{*this};
  Machine machine_{.platform = platform_,
                   .host = host_,
                   .memory = {platform_.create_sentry_space(), kLayout.guest},
                   .events = EventSet::create(host_).take(),
                   .threads = {kLimits.threads, Errno{EAGAIN}},
                   .spaces = {kLimits.spaces, Errno{EAGAIN}},
                   .contexts = {kLimits.contexts, Errno{EAGAIN}},
                   .buffered = {kLimits.buffered, Errno{ENOMEM}},
                   .handles = HandleTable(kLimits.handles)};
  OpenHandles handles_;
  Script script_;
  std::deque<Turn> turns_;
};

}  // namespace
}  // namespace cordon::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cordon;
  if (size == 0) return 0;
  // A real monitor has it blocked.
  signal(SIGPIPE, SIG_IGN);
  const Bytes steps = std::as_bytes(std::span(data, size)).subspan(1);
  std::vector<std::byte> input(steps.begin(), steps.end());
  std::ranges::replace(input, fuzz::kHeapFiller, std::byte{0xbd});

  const std::vector<bool> before = fuzz::open_descriptors();
  fuzz::Trial(input, data[0] % 2 != 0).play();
  CHECK(fuzz::open_descriptors() == before);
  return 0;
}
