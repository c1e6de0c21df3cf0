#include "tools/fuzz/machine/sandbox.h"

#include <fcntl.h>

#include "platform/base/host_io.h"
#include "platform/base/log.h"
#include "sentry/control/server.h"
#include "sentry/kernel/census.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/dispatch.h"
#include "sentry/trace/tracer.h"
#include "tools/fuzz/program/guest.h"
#include "tools/fuzz/program/world.h"

namespace cordon::fuzz {
namespace {

using control::Stream;
using program::Event;

constexpr control::ContainerId kFirstContainer{1};
constexpr control::ContainerId kSecondContainer{2};
constexpr control::CommandId kFirstCommand{1};
constexpr control::CommandId kSecondCommand{2};

// Small, so that programs reach them.
control::Configuration small_limits() {
  return {.cpu_count = 2,
          .memory_size = kGiB,
          .heap_limit = program::kHeapLimit,
          .disk_limit = program::kDiskLimit,
          .task_limit = program::kTaskLimit,
          .cpu_description = "model name\t: none\n",
          .millicpus = 1500,
          .is_memory_limited = true,
          .notices_programs = true};
}

control::Command guest_command() {
  return {.arguments = {std::string(program::kGuestPath)},
          .directory = "/tmp",
          .capabilities = ~uint64_t{0},
          .leads_session = true};
}

// What a container of an engine's might have.
std::vector<control::Mount> second_mounts(std::vector<control::Mount> mounts) {
  std::erase_if(mounts, [](const control::Mount& mount) { return mount.store.has_value(); });
  mounts.insert(mounts.end(),
                {{"/etc/passwd", control::TextFile{"user:x:1000:1000::/tmp:/bin/guest\n"}},
                 {"/home/user", control::Directory{}},
                 {"/usr/bin", control::Symlink{"../bin"}},
                 {"/cow/d", control::Tmpfs{.size = 64 * kKiB, .copies_up = true}},
                 {.path = "/dev/shm", .source = control::Tmpfs{}, .shared_as = "shm"},
                 {"/mnt/a", control::Bind{"/rw/a"}},
                 {"/proc/sys/kernel/hostname", control::Setting{"second"}},
                 {"/proc/sys", control::Cover::kReadOnly},
                 {"/ro/d", control::Cover::kMask}});
  return mounts;
}

net::Interface ethernet() {
  const auto address = [](std::string_view text) { return net::IpAddress::parse(text).value(); };
  return {.name = "eth0",
          .mtu = 1500,
          .hardware_address = {2, 0, 0, 0, 0, 2},
          .addresses = {{address("10.0.0.2"), 24}, {address("fd00::2"), 64}},
          .routes = {{{address("10.0.0.0"), 24}},
                     {{address("fd00::"), 64}},
                     {{address("0.0.0.0"), 0}, address("10.0.0.1")}},
          .neighbours = {{address("10.0.0.1"), {2, 0, 0, 0, 0, 1}}}};
}

// In both forms. It sets no alarm, which would change where a program's waits end.
void start_tracing(sentry::Kernel& kernel) {
  const auto write = [&kernel](const trace::Record& record) {
    for (const std::string& line : {to_text(record), to_json(record)}) {
      CHECK(line.size() <= control::Tracing::kMaxLine && printable(line) == line);
      kernel.log(line);
    }
  };
  kernel.subsystem<sentry::Dispatcher>().start_tracing(std::make_shared<sentry::Tracer>(
      kernel, program::catalog(),
      sentry::Tracer::Options{.patience = Duration::forever(), .write = write}));
}

void drain(const UniqueFd& fd) {
  std::array<std::byte, 4 * kKiB> buffer;
  while (fd.valid() && host::read(fd.get(), buffer).value_or(0) != 0) continue;
}

// A stream that is full or closed takes nothing, as a real one would.
void feed(const UniqueFd& fd, std::string_view text) {
  if (fd.valid()) ignore(host::write(fd.get(), text_bytes(text)));
}

}  // namespace

Sandbox::Sandbox(Scheduler& scheduler, platform::Platform& platform, HostTrees& trees,
                 Options options)
    : scheduler_(scheduler),
      trees_(trees),
      configuration_(small_limits()),
      launcher_(
          [on_event = std::move(options.on_event)](const Channel& /*channel*/, Bytes message) {
            const auto report = wire::decode<control::Report>(message).take();
            const bool sentry_goes_on = std::holds_alternative<control::Event>(report);
            CHECK(sentry_goes_on);
            if (on_event) on_event(std::get<control::Event>(report));
          }),
      scratch_([](const Channel& channel, Bytes /*empty*/) {
        const UniqueFd file = Descriptors::current().open(HostFile::create(S_IFREG | 0600), true);
        channel.send(wire::encode(0), std::array{file.get()}).take();
      }),
      sentry_end_(launcher_.take_other_end()),
      kernel_(std::make_unique<sentry::Kernel>(
          platform, scheduler, sentry::kernel_options(configuration_, sentry_end_))) {
  scheduler.guard(&kernel_->lock());
  if (options.traces) start_tracing(*kernel_);
  server_ =
      sentry::ControlServer::create(*kernel_, sentry_end_, configuration_.descriptor_limit).take();
  scheduler.start_thread([this] { kernel_->event_loop().run(); }).take();
  create_container(kFirstContainer, trees_.mounts(), {});
  spawn_first();
  scheduler.settle();
}

// NOLINTNEXTLINE(bugprone-exception-escape): no variant here is ever without a value.
Sandbox::~Sandbox() {
  for (const control::ContainerId container : containers_)
    send(control::RemoveContainer{container});
  terminal_.reset();
  scheduler_.settle();
  check_all_is_given_back();
  kernel_->event_loop().stop();
  scheduler_.settle();
  server_.reset();
  kernel_.reset();
  scheduler_.guard(nullptr);
}

// A leak that only the kernel's end would free is still one, for a sandbox that lives long.
void Sandbox::check_all_is_given_back() {
  // A link has memory of its own. Without one, only closed connections linger.
  const auto holds_memory = [&] { return !has_network_ && kernel_->heap().used() != 0; };
  const size_t& threads = kernel_->subsystem<sentry::Census>().host_threads;
  const Duration limit = scheduler_.monotonic() + Duration::seconds(1000);
  while ((threads != 0 || holds_memory() || kernel_->disk().used() != 0) &&
         scheduler_.await_deadline(limit))
    continue;
  CHECK(threads == 0);
  CHECK(kernel_->task_slots().used() == 0);
  CHECK(kernel_->disk().used() == 0);
  CHECK(!holds_memory());
}

void Sandbox::send(const control::Request& request, std::span<const int> fds) {
  launcher_.channel().send(wire::encode(request), fds).take();
}

void Sandbox::create_container(control::ContainerId id, std::vector<control::Mount> mounts,
                               control::Kinship kinship) {
  const UniqueFd gofer =
      gofers_.emplace_back(std::make_unique<MemoryGofer>(trees_.exports()))->take_socket();
  const Channel scratch = scratch_.take_other_end();
  const std::array fds{gofer.get(), scratch.fd()};
  send(control::CreateContainer{id, "fuzz", std::move(mounts), kinship},
       std::span(fds).first(containers_.empty() ? 2 : 1));
  containers_.push_back(id);
}

void Sandbox::spawn_first() {
  Descriptors& descriptors = Descriptors::current();
  UniqueFd input, output, terminal;
  std::tie(input_, input) = descriptors.create_pair(S_IFIFO);
  std::tie(output_, output) = descriptors.create_pair(S_IFIFO);
  std::tie(terminal_, terminal) = descriptors.create_pair(S_IFSOCK);
  const UniqueFd errors = descriptors.open(HostFile::create(S_IFREG | 0644), true);
  // ICRNL|IXON; OPOST|ONLCR; B38400|CS8|CREAD; ISIG|ICANON|ECHO and their kin; ^C, ^\, DEL, ^U, ^D.
  const control::Terminal usual{0x500, 0x5, 0xbf, 0x8a3b, {3, 28, 127, 21, 4, 0, 1, 0, 17, 19, 26}};
  send(control::Spawn{kFirstContainer,
                      kFirstCommand,
                      guest_command(),
                      {{Stream::Kind::kHostPipe, O_RDONLY, 0},
                       {Stream::Kind::kHostPipe, O_WRONLY, 1},
                       {Stream::Kind::kHostFile, O_RDWR, 2}},
                      trees_.has("/dev") ? std::optional(usual) : std::nullopt},
       std::array{input.get(), output.get(), errors.get(), terminal.get()});
}

// It makes no calls, but the program can see it and signal it.
void Sandbox::spawn_second(uint32_t number) {
  if (std::exchange(has_second_command_, true)) return;
  const bool is_apart = number % 2 == 1;
  if (is_apart)
    create_container(kSecondContainer, second_mounts(trees_.mounts()),
                     {.has_built_in_init = false});
  control::Command command = guest_command();
  command.arguments = {"guest"};
  command.uid = command.gid = 1000;
  command.capabilities = 0;
  command.limits = {{RLIMIT_NOFILE, 16, 16}};
  command.finds_home = command.enters_directory_as_root = true;
  send(control::Spawn{.container = is_apart ? kSecondContainer : kFirstContainer,
                      .id = kSecondCommand,
                      .command = std::move(command),
                      .streams = {{}},
                      .is_held = true});
  send(control::Release{kSecondCommand});
}

void Sandbox::limit(uint64_t control::Configuration::*setting, uint64_t value) {
  configuration_.*setting = value;
  send(control::Reconfigure{configuration_});
}

// A launcher does this before there are guests, so the sentry need not expect to be short of
// memory.
void Sandbox::attach(const control::NetworkRequest& request, const UniqueFd& socket) {
  limit(&control::Configuration::heap_limit,
        std::max(configuration_.heap_limit, kernel_->heap().used() + kMiB));
  send(request, std::array{socket.get()});
}

void Sandbox::send_with_socket(const control::NetworkRequest& request, UniqueFd& outer) {
  if (outer.valid()) return;
  UniqueFd inner;
  std::tie(outer, inner) = Descriptors::current().create_pair(S_IFSOCK);
  attach(request, inner);
}

void Sandbox::add_interface() {
  if (!std::exchange(has_network_, true))
    send_with_socket(control::AttachInterface{ethernet()}, wire_);
}

void Sandbox::add_gateway(bool is_hosts) {
  if (std::exchange(has_network_, true)) return;
  control::AttachGateway request;
  if (is_hosts) {
    request = {{{{net::IpAddress::v4(0x7f000000), 8}}}, gateway::Scope::kNamespace, {ethernet()}};
  }
  const UniqueFd socket = gateway_.emplace().take_socket();
  attach(request, socket);
}

void Sandbox::end_network(bool drops_gateway) {
  send_with_socket(control::AwaitDelivery{}, delivery_);
  if (gateway_) gateway_->announce_end();
  if (drops_gateway) gateway_.reset();
}

void Sandbox::cause(Event event, uint32_t number) {
  using Target = control::SendSignal::Target;
  const auto signal = static_cast<int32_t>(number);
  switch (event) {
    case Event::kSignal:
      return send(control::SendSignal{kFirstCommand, signal, Target::kForeground});
    case Event::kSignalAll:
      return send(control::SendSignal{kFirstCommand, signal, Target::kContainer});
    case Event::kType: return feed(terminal_, std::string(1, static_cast<char>(number)));
    case Event::kResize:
      return send(control::Resize{kFirstCommand, {24, static_cast<uint16_t>(number)}});
    case Event::kHangUp: return terminal_.reset();
    case Event::kFeed:
      return number == 0 ? input_.reset()
                         : feed(input_, std::string(number % Description::kCapacity, 'x'));
    case Event::kDrain:
      drain(output_);
      drain(terminal_);
      return number == 0 ? output_.reset() : void();
    case Event::kPause:
      send(control::Pause{kFirstContainer, true});
      send(control::ListProcesses{kFirstContainer});
      scheduler_.settle();
      return send(control::Pause{kFirstContainer, false});
    case Event::kListProcesses: return send(control::ListProcesses{kFirstContainer});
    case Event::kListChanges:
      return send(control::ListChanges{kFirstContainer, {"/"}, number, number / 2});
    case Event::kLimitHeap:
      return limit(&control::Configuration::heap_limit,
                   kernel_->heap().used() + number % program::kHeapLimit);
    case Event::kLimitDisk:
      return limit(&control::Configuration::disk_limit,
                   kernel_->disk().used() + number % program::kDiskLimit);
    case Event::kLackMemory: return send(control::MemoryUse{kGiB, number * kKiB});
    case Event::kExec: return spawn_second(number);
    case Event::kEditHost: return trees_.edit(number);
    case Event::kEndGofer: return gofers_[0].reset();
    case Event::kAddInterface: return add_interface();
    case Event::kAddGateway: return add_gateway(number % 2 == 1);
    case Event::kCall:
      return gateway_ ? gateway_->call(number % 2 == 1 ? net::Protocol::kUdp : net::Protocol::kTcp)
                      : void();
    case Event::kDropFlow:
      return gateway_ ? gateway_->drop_flow(static_cast<gateway::Frame>(number % 3)) : void();
    case Event::kEndNetwork: return end_network(number == 0);
    case Event::kCapture: return send_with_socket(control::AttachCapture{}, capture_);
    case Event::kWait: return;
  }
}

void Sandbox::interrupt(int32_t tid) {
  const auto& inits = kernel_->subsystem<sentry::Census>().inits;
  if (const auto task = inits.front()->pids().find_task({tid})) {
    sentry::raise_signal(*task, program::kImpatienceSignal);
  }
}

}  // namespace cordon::fuzz
