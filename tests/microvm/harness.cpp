#include "tests/microvm/harness.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "platform/base/host_io.h"

namespace cordon::microvm::test {
namespace {

using namespace std::chrono_literals;

// Only a hang takes this long.
constexpr std::chrono::milliseconds kPatience = 3min;
constexpr Handle kHatch = kFirstFile + 1;

void await_input(int fd) {
  pollfd request{.fd = fd, .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&request, 1, kPatience.count())) != 1) {
    throw std::runtime_error("the monitor hangs");
  }
}

// Read-only, as the launcher's own binary is.
UniqueFd file_of(std::string_view contents) {
  const UniqueFd file = must(host::create_memory_file(0));
  must(host::write(file.get(), text_bytes(contents)));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

bool over_seccomp = false;

void eventually(FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("it never happens");
    std::this_thread::sleep_for(50us);
  }
}

std::string contents_of(const std::string& path) {
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  return (std::ostringstream() << file.rdbuf()).str();
}

Ends create_pipe() {
  std::array<int, 2> fds{};
  if (pipe2(fds.data(), O_CLOEXEC) != 0) throw std::runtime_error(Errno::last().text());
  return {UniqueFd(fds[0]), UniqueFd(fds[1])};
}

Ends create_socket_pair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    throw std::runtime_error(Errno::last().text());
  }
  return {UniqueFd(fds[0]), UniqueFd(fds[1])};
}

void send_packet(const UniqueFd& socket, std::string_view text, const std::vector<int>& fds) {
  iovec data{const_cast<char*>(text.data()), text.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  const Bytes numbers = std::as_bytes(std::span(fds));
  std::vector<std::byte> control(CMSG_SPACE(numbers.size()));
  if (!fds.empty()) {
    const cmsghdr header{CMSG_LEN(numbers.size()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(control.data(), &header, sizeof header);
    copy_bytes(MutableBytes(control).subspan(CMSG_LEN(0)), numbers);
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  if (sendmsg(socket.get(), &message, MSG_NOSIGNAL) < 0) {
    throw std::runtime_error("cannot send: " + Errno::last().text());
  }
}

int64_t Puppet::call_with(Call number, const Arguments& arguments) {
  order(Verb::kCall, raw(number), arguments);
  return finish();
}

void Puppet::order(Verb verb, uint64_t number, const Arguments& arguments, uint64_t count,
                   Bytes data) {
  puppet::Order order{verb, number, arguments, count};
  copy_bytes(mutable_bytes_of(order.data), data);
  send_packet(socket_, as_text(bytes_of(order).first(offsetof(puppet::Order, data) + data.size())));
}

bool Puppet::has_answered() const { return must(host::poll_now(socket_.get(), POLLIN)) != 0; }

void Puppet::receive(MutableBytes into) {
  await_input(socket_.get());
  if (host::read(socket_.get(), into).value_or(0) == 0) {
    throw std::runtime_error("the monitor has gone");
  }
}

puppet::Answer Puppet::receive_answer() {
  puppet::Answer answer{};
  receive(std::as_writable_bytes(std::span(&answer, 1)));
  return answer;
}

std::map<int64_t, uint64_t> Puppet::finish_tally() {
  std::map<int64_t, uint64_t> counts;
  for (const puppet::Answer answer = receive_answer();
       const auto [result, count] : answer.tally.rows) {
    if (count != 0) counts[result] = count;
  }
  return counts;
}

void Puppet::store(Address to, Bytes from) {
  for (size_t done = 0; done < from.size(); done += puppet::kMaxData) {
    const Bytes part = from.subspan(done, std::min(from.size() - done, puppet::kMaxData));
    order(Verb::kStore, 0, {raw(to + done)}, part.size(), part);
    finish();
  }
}

std::string Puppet::load(Address from, size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const size_t part = std::min(size - bytes.size(), puppet::kMaxData);
    order(Verb::kLoad, 0, {raw(from + bytes.size())}, part);
    bytes += as_text(bytes_of(receive_answer().data).first(part));
  }
  return bytes;
}

Vm::Vm(const Options& options, Unready) : Puppet(UniqueFd()) {
  auto [orders, far_orders] = create_socket_pair();
  auto [hatch, far_hatch] = create_socket_pair();
  auto [diagnostics, far_diagnostics] = create_pipe();
  const UniqueFd program = file_of(options.program);
  const UniqueFd shim = file_of(options.shim);
  std::vector handles{far_orders.get(), far_hatch.get(), program.get(), shim.get()};
  UniqueFd device;
  if (!over_seccomp) {
    device.reset(open("/dev/kvm", O_RDWR | O_CLOEXEC));
    if (!device.valid()) throw std::runtime_error("/dev/kvm: " + Errno::last().text());
    handles.push_back(device.get());
  }
  send_packet(orders, as_text(bytes_of(Setup{options.limits, over_seccomp})));

  Outcome<jail::Role> role = jail::Role::start({kRoleName, {far_diagnostics.get()}, handles});
  if (!role.ok()) throw std::runtime_error(role.error().message);
  role_.emplace(role.take());
  socket_ = std::move(orders);
  hatch_ = std::move(hatch);
  diagnostics_ = std::move(diagnostics);
}

Vm::Vm(const Options& options) : Vm(options, Unready{}) {
  receive(mutable_bytes_of(greeting));
  changes_ = reserve(kMaxChanges * sizeof(Change));
}

Vm::~Vm() {
  if (role_ && std::uncaught_exceptions() == 0) {
    EXPECT_NO_THROW(expect_sound());
  }
  if (!role_) return;
  // It may be on its way out, with something to say.
  pollfd request{.fd = role_->pidfd(), .events = POLLIN};
  if (poll(&request, 1, 1000) != 1) role_->kill();
  EXPECT_NO_THROW(ADD_FAILURE() << "the monitor " << ending());
}

void Vm::expect_sound() {
  const Handle file = done(kCreateMemoryFile, 0);
  const Address back = reserve(5);
  EXPECT_EQ(call(kWrite, file, put_text("sound"), 5, 0), 5);
  EXPECT_EQ(call(kRead, file, back, 5, 0), 5);
  EXPECT_EQ(load(back, 5), "sound");
  EXPECT_EQ(call(kClose, file), 0);

  const Run stopped = run(create_guest().context, prepare_run(kGuestCalls));
  EXPECT_EQ(stopped.stop.reason, Stop::Reason::kSyscall);
  EXPECT_EQ(stopped.registers.rip, raw(kGuestCalls + 2));

  begin(kExit, 42);
  EXPECT_EQ(ending(), "exited with status 42");
}

std::string Vm::refusal_of(const Options& options) { return Vm(options, Unready{}).ending(); }

std::string Vm::ending() {
  await_input(role_->pidfd());
  std::string text = role_->reap().text;
  role_.reset();
  std::array<std::byte, 64 * kKiB> said;
  const size_t size = must(host::read(diagnostics_.get(), said));
  if (size != 0) text += ": " + std::string(as_text(Bytes(said).first(size)));
  return text;
}

pid_t Vm::pid() const {
  const std::string facts = contents_of("/proc/self/fdinfo/" + std::to_string(role_->pidfd()));
  return std::stoi(facts.substr(facts.find("Pid:") + 4));
}

Address Vm::reserve(size_t size) {
  const Address start = greeting.arena + reserved_;
  reserved_ += align_up(size, 64);
  if (reserved_ > puppet::kArenaSize) throw std::runtime_error("the puppet's arena is full");
  return start;
}

Address Vm::put_bytes(Bytes bytes) {
  const Address start = reserve(bytes.size());
  store(start, bytes);
  return start;
}

Address Vm::map_page(uint32_t protection) {
  const Address page = boot.heap.start + (2 * mapped_pages_++ + 1) * kPageSize;
  EXPECT_EQ(change(kOwnSpace, {{Kind::kMap, 0, pages(page), protection}}), 0);
  return page;
}

int64_t Vm::change(Handle space, const std::vector<Change>& changes) {
  store(changes_, std::as_bytes(std::span(changes)));
  return call(kChange, space, changes_, changes.size());
}

Handle Vm::give(UniqueFd file) {
  send_packet(hatch_, "", {file.get()});
  const Address packet = put(Packet{.handle_count = 1});
  done(kReceive, kHatch, packet);
  const auto received = get<Packet>(packet);
  if (received.handle_count != 1) throw std::runtime_error("the monitor took no file");
  return received.handles[0];
}

std::pair<Puppet, Address> Vm::prepare_thread() {
  constexpr size_t kStackSize = 32 * kKiB;
  auto [near, far] = create_socket_pair();
  const Registers registers{.rdi = raw(give(std::move(far))),
                            .rsp = raw(reserve(kStackSize) + kStackSize),
                            .rip = raw(greeting.thread_entry)};
  return {Puppet(std::move(near)), put(registers)};
}

Puppet Vm::start_thread() {
  auto [thread, registers] = prepare_thread();
  done(kStartThread, registers);
  return std::move(thread);
}

Vm::Guest Vm::create_guest() {
  std::array<uint8_t, 32> code{0x0f, 0x05, 0xeb, 0xfc};             // 1: syscall; jmp 1b
  const std::array<uint8_t, 5> spin{0xc6, 0x07, 0x01, 0xeb, 0xfe};  // mov byte [rdi], 1; jmp .
  std::ranges::copy(spin, code.begin() + (kGuestSpins - kGuestCode));

  const Handle space = done(kCreateSpace, kNoHandle);
  EXPECT_EQ(change(space, {{Kind::kMap, 0, pages(kGuestCode), kReadWrite},
                           {Kind::kMap, 0, pages(kGuestData), kReadWrite}}),
            0);
  EXPECT_EQ(call(kCopy, space, Direction::kToSpace, kGuestCode, put(code), code.size()), 32);
  EXPECT_EQ(change(space, {{Kind::kProtect, 0, pages(kGuestCode), kReadable | kExecutable}}), 0);
  return {space, done(kCreateContext, space)};
}

Address Vm::prepare_run(Address entry) {
  return put(Run{{.rdi = raw(kGuestData),
                  .rip = raw(entry),
                  .cs = kUserCodeSegment,
                  .ss = kUserStackSegment}});
}

Run Vm::run(Handle context, Address state) {
  for (;;) {
    done(kRun, context, state, 0);
    const auto stopped = get<Run>(state);
    if (stopped.stop.reason != Stop::Reason::kInterrupted) return stopped;
  }
}

}  // namespace cordon::microvm::test
