#include "tests/kvm/harness.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kvm/platform/kvm_platform.h"
#include "platform/seccomp/seccomp_platform.h"

// The linker marks the ends of the section that GUEST_CODE fills.
extern "C" const std::byte __start_guest_code[], __stop_guest_code[];

namespace cordon::platform::contract {
namespace {

using namespace std::chrono_literals;

// A test that hangs has threads that nothing can end.
void watch(const std::future<void>& finished, const std::string& test) {
  if (finished.wait_for(10min) == std::future_status::ready) return;
  std::cerr << test << " hangs\n";
  std::abort();
}

std::string current_test() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return std::string(test.test_suite_name()) + "." + test.name();
}

}  // namespace

Address guest_address_of(const std::byte* code) { return kCode + (code - __start_guest_code); }

void eventually(FunctionRef<bool()> condition) {
  while (!condition()) std::this_thread::sleep_for(50us);
}

Access access_of(const Stop& stop, Address address) {
  if (stop.reason == Reason::kSyscall) return Access::kDone;
  const Stop::Fault& fault = stop.fault;
  if (stop.reason != Reason::kFault || fault.address != address) return Access::kOther;
  if (fault.signal == SIGSEGV && fault.code == SEGV_MAPERR) return Access::kUnmapped;
  if (fault.signal == SIGSEGV && fault.code == SEGV_ACCERR) return Access::kForbidden;
  if (fault.signal == SIGBUS && fault.code == BUS_ADRERR) return Access::kBeyondFile;
  return Access::kOther;
}

std::ostream& operator<<(std::ostream& out, Access access) {
  constexpr std::array kNames{"done", "unmapped", "forbidden", "beyond the file", "another stop"};
  return out << kNames.at(static_cast<size_t>(access));
}

Stop Thread::run(Address code) {
  registers.rip = code.value;
  return resume();
}

Stop Thread::resume() {
  for (;;) {
    const Stop stop = context->run(registers);
    if (stop.reason != Reason::kInterrupted) return stop;
  }
}

std::future<Stop> Thread::start(Address code) {
  return std::async(std::launch::async, [this, code] { return run(code); });
}

Space::Space(Platform& platform) : space_(must(platform.create_address_space())) {
  const Bytes code(__start_guest_code, __stop_guest_code);
  const Range range = pages(kCode, code.size() / kPageSize + 1);
  apply(Map{range, kReadWrite});
  EXPECT_EQ(space_->write(kCode, code), code.size());
  apply(Protect{range, PROT_READ | PROT_EXEC});
}

Thread& Space::thread() {
  if (!thread_.context) thread_ = create_thread();
  return thread_;
}

uint64_t Space::read(Address from) {
  uint64_t word = 0;
  EXPECT_EQ(space_->read(from, mutable_bytes_of(word)), kWord) << std::hex << from.value;
  return word;
}

void Space::write(Address to, uint64_t word) {
  EXPECT_EQ(space_->write(to, bytes_of(word)), kWord) << std::hex << to.value;
}

bool Space::can_read(Address from) {
  uint8_t byte = 0;
  return space_->read(from, mutable_bytes_of(byte)) != 0;
}

bool Space::can_write(Address to) { return space_->write(to, bytes_of(uint8_t{0xee})) != 0; }

uint64_t Space::load(Address from) {
  uint64_t word = 0;
  EXPECT_EQ(try_load(from, &word), Access::kDone) << std::hex << from.value;
  return word;
}

void Space::store(Address to, uint64_t word) {
  EXPECT_EQ(try_store(to, word), Access::kDone) << std::hex << to.value;
}

Access Space::try_load(Address from, uint64_t* word) {
  thread().registers.rdi = from.value;
  const Stop stop = thread_.run(GUEST_CODE("mov rsi, [rdi]; syscall"));
  if (word != nullptr) *word = thread_.registers.rsi;
  return access_of(stop, from);
}

Access Space::try_store(Address to, uint64_t word) {
  thread().registers.rdi = to.value;
  thread_.registers.rsi = word;
  return access_of(thread_.run(GUEST_CODE("mov [rdi], rsi; syscall")), to);
}

namespace {

// Runs code that goes from rdi to rdx with `word` in rsi, and counts in rbx.
uint64_t sweep(Thread& thread, Range range, uint64_t word, Address code) {
  thread.registers.rdi = range.start.value;
  thread.registers.rdx = range.end.value;
  thread.registers.rsi = word;
  thread.registers.rbx = 0;
  const Stop stop = thread.run(code);
  EXPECT_EQ(stop.reason, Reason::kSyscall) << std::hex << stop.fault.address.value;
  return thread.registers.rbx;
}

}  // namespace

void Space::fill(Range range, uint64_t word) {
  sweep(thread(), range, word,
        GUEST_CODE("1: mov [rdi], rsi; inc rsi; add rdi, 4096; cmp rdi, rdx; jb 1b; syscall"));
}

uint64_t Space::count_unlike(Range range, uint64_t word) {
  return sweep(thread(), range, word,
               GUEST_CODE("1: cmp [rdi], rsi; je 2f; inc rbx;"
                          "2: inc rsi; add rdi, 4096; cmp rdi, rdx; jb 1b; syscall"));
}

uint64_t Space::count_nonzero(Range range) {
  return sweep(thread(), range, 0,
               GUEST_CODE("1: cmp [rdi], rsi; je 2f; inc rbx;"
                          "2: add rdi, 8; cmp rdi, rdx; jb 1b; syscall"));
}

File::File(uint64_t size) : fd_(std::make_shared<UniqueFd>(memfd_create("test", MFD_CLOEXEC))) {
  resize(size);
}

Map File::mapped_shared(Range range, uint64_t offset) const {
  return {.range = range, .protection = kReadWrite, .shared = true, .file = fd_, .offset = offset};
}

Map File::mapped_private(Range range, uint64_t offset) const {
  return {.range = range, .protection = kReadWrite, .file = fd_, .offset = offset};
}

SharedFd File::reopen(int flags) const {
  const std::string path = "/proc/self/fd/" + std::to_string(fd_->get());
  auto again = std::make_shared<UniqueFd>(open(path.c_str(), flags | O_CLOEXEC));
  EXPECT_TRUE(again->valid());
  return again;
}

void File::resize(uint64_t size) const {
  EXPECT_EQ(ftruncate(fd_->get(), static_cast<off_t>(size)), 0);
}

uint64_t File::read(uint64_t offset) const {
  uint64_t word = 0;
  EXPECT_EQ(pread(fd_->get(), &word, kWord, static_cast<off_t>(offset)), kWord);
  return word;
}

void File::write(uint64_t offset, uint64_t word) const {
  EXPECT_EQ(pwrite(fd_->get(), &word, kWord, static_cast<off_t>(offset)), kWord);
}

void PlatformTest::SetUp() {
  pthread_sigmask(SIG_SETMASK, nullptr, &old_mask_);
  if (GetParam() == Tier::kKvm) {
    auto created = kvm::create_backend(UniqueFd(open("/dev/kvm", O_RDWR | O_CLOEXEC)));
    ASSERT_TRUE(created.ok()) << created.error().message;
    platform_ = std::move(created->platform);
    host_ = std::move(created->host);
  } else {
    auto created = seccomp::create_platform(seccomp::HostVdso::locate());
    ASSERT_TRUE(created.ok()) << created.error().message;
    platform_ = created.take();
  }
  watchdog_ = std::jthread(watch, finished_.get_future(), current_test());
  space_.emplace(*platform_);
}

void PlatformTest::TearDown() {
  space_.reset();
  host_.reset();
  platform_.reset();
  finished_.set_value();
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG | __WALL), -1) << "a process is left";
}

}  // namespace cordon::platform::contract
