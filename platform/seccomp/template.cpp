#include "platform/seccomp/template.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <unistd.h>

#include <linux/membarrier.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <bit>

#include "platform/base/arithmetic.h"
#include "platform/seccomp/filters.h"
#include "platform/seccomp/host_calls.h"
#include "platform/stub/images.h"

namespace cordon::platform::seccomp {
namespace {

using stub::kBase;

// The read-only start of the stub's region.
struct Image {
  std::array<std::byte, STUB_SEATS> code;
  stub::Seats seats;
  stub::Constants constants;
  std::array<std::byte, STUB_ORDERS - STUB_VDSO> vdso;
};

// libseccomp cannot look at the instruction pointer, so this part is written by hand.
std::vector<sock_filter> only_from_stub(const jail::Program& program) {
  std::vector<sock_filter> instructions{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, instruction_pointer) + 4),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kBase >> 32, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
  };
  for (const sock_filter& instruction : program.instructions) instructions.push_back(instruction);
  return instructions;
}

// Where a part of the host's vDSO goes. Its code finds its data by distance, so they move together.
uint64_t relocated(const HostVdso& vdso, Address address, uint64_t base) {
  return base + (address - vdso.mappings.front().start);
}

std::unique_ptr<Image> make_image(const HostVdso& vdso, int memory_fd, const FpLayout& fp) {
  auto image = std::make_unique<Image>();
  CHECK(copy_bytes(image->code, stub::code_image()) == stub::code_image().size());
  CHECK(copy_bytes(image->vdso, stub::vdso_image()) == stub::vdso_image().size());

  for (uint8_t seat = 0; seat < stub::Badge::kCount; ++seat) {
    image->seats.by_code[stub::Badge::of_seat(seat).code()] = seat + 1;
    image->seats.mailboxes[seat + 1] = kBase + STUB_MAILBOXES + seat * sizeof(stub::Mailbox);
  }

  stub::Constants& constants = image->constants;
  constants.fp_features = fp.features;
  constants.sentry_pid = getpid();
  constants.memory_fd = memory_fd;
  if (!vdso.clock_gettime.is_null()) {
    constants.host_clock_gettime = relocated(vdso, vdso.clock_gettime, kBase + STUB_HOST_VDSO);
  }
  size_t used = 0;
  const auto add = [&](const std::vector<sock_filter>& filter) {
    const uint64_t start = kBase + STUB_CONSTANTS + offsetof(stub::Constants, instructions);
    const stub::Constants::Filter placed{filter.size(), start + used * sizeof(sock_filter)};
    for (const sock_filter& step : filter)
      constants.instructions[used++] = std::bit_cast<uint64_t>(step);
    return placed;
  };
  constants.guest_filter = add(only_from_stub(kGuestThreadFilter));
  constants.control_filter = add(kControlThreadFilter.bind({static_cast<uint32_t>(getpid())}));
  return image;
}

// The rest of this file runs in the template: a raw clone of a process with threads, which must not
// allocate. If a step fails the template exits, and the sentry's wait for it ends.
void must(bool worked) {
  if (!worked) syscall(SYS_exit, 1);
}

void* map_at(uint64_t address, uint64_t size, int protection, int flags, int fd = -1,
             uint64_t offset = 0) {
  void* mapping = mmap(reinterpret_cast<void*>(address), size, protection, flags | MAP_FIXED, fd,
                       static_cast<off_t>(offset));
  must(mapping != MAP_FAILED);
  return mapping;
}

// The host writes to glibc's rseq area, and would kill a thread that had unmapped it.
void unregister_rseq() {
  if (__rseq_size == 0) return;
  void* area = static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset;
  must(syscall(SYS_rseq, area, std::max(__rseq_size, 32U), RSEQ_FLAG_UNREGISTER, RSEQ_SIG) == 0);
}

void move_host_vdso(const HostVdso& vdso, uint64_t from, uint64_t to) {
  for (const Range& part : vdso.mappings) {
    must(syscall(SYS_mremap, relocated(vdso, part.start, from), part.size(), part.size(),
                 MREMAP_MAYMOVE | MREMAP_FIXED, relocated(vdso, part.start, to)) != -1);
  }
}

void lay_out_region(const Image& image, const HostVdso& vdso, Slot pages) {
  // The host's vDSO may lie just where the stub is to go, so it first steps aside.
  constexpr uint64_t kAside = uint64_t{1} << 44;
  if (!vdso.mappings.empty()) move_host_vdso(vdso, vdso.mappings.front().start.value, kAside);
  must(munmap(reinterpret_cast<void*>(kBase), STUB_MAILBOXES) == 0);
  move_host_vdso(vdso, kAside, kBase + STUB_HOST_VDSO);

  void* start = map_at(kBase, sizeof image, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  std::memcpy(start, &image, sizeof image);
  must(mprotect(start, sizeof image, PROT_READ | PROT_EXEC) == 0);
  const int fd = image.constants.memory_fd;
  map_at(kBase + STUB_ORDERS, kPageSize, PROT_READ, MAP_SHARED, fd, pages.offset);
  map_at(kBase + STUB_REPORT, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
         pages.offset + kPageSize);
}

void install_handlers() {
  constexpr uint64_t kHasRestorer = 0x04000000;
  const struct {
    uint64_t handler = kBase + STUB_ENTRY_SIGNAL;
    uint64_t flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | kHasRestorer;
    uint64_t restorer = kBase + STUB_ENTRY_SIGRETURN;
    uint64_t blocked = 0;
  } action;
  const auto install = [&](int signal) {
    must(syscall(SYS_rt_sigaction, signal, &action, nullptr, sizeof action.blocked) == 0);
  };
  install(SIGSYS);
  install(stub::kInterruptSignal);
  for (const int signal : kFaultSignals) install(signal);
  const uint64_t all = ~uint64_t{0};
  must(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, nullptr, sizeof all) == 0);
}

[[noreturn]] void become_template(const Image& image, const HostVdso& vdso, Slot pages,
                                  const FpLayout& fp) {
  unregister_rseq();
  lay_out_region(image, vdso, pages);
  install_handlers();
  must(prctl(PR_SET_NAME, "cordon-guest") == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  // Descendants inherit this. Where the host lacks it, Platform::memory_barrier fails too.
  syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);

  const FpState initial;
  asm volatile("jmp *%0"
               :
               : "c"(kBase + STUB_ENTRY_BOOT), "D"(&initial), "a"(fp.features)
               : "memory");
  __builtin_unreachable();
}

}  // namespace

Result<std::unique_ptr<Stub>> create_template(Family& family, const HostVdso& vdso) {
  if (!vdso.mappings.empty() &&
      relocated(vdso, vdso.mappings.back().end, STUB_HOST_VDSO) > STUB_MAILBOXES) {
    return create_template(family, HostVdso{});
  }
  auto controller = TRY(Controller::create(family));
  const auto image = make_image(vdso, family.pool->fd(), family.layout.fp);
  constexpr uint64_t kMailboxes = kBase + STUB_MAILBOXES;
  constexpr uint64_t kFilter = kBase + STUB_CONSTANTS + offsetof(stub::Constants, control_filter);
  const std::array orders{
      stub::Order{SYS_munmap, {0, kBase}},
      stub::Order{SYS_munmap, {kMailboxes, stub::kEnd - kMailboxes}},
      stub::Order{SYS_seccomp, {SECCOMP_SET_MODE_FILTER, 0, kFilter}},
  };
  const Slot pages = controller->pages();
  // The caller's may be on the main stack, which can lie just where the stub is to go.
  const auto on_heap = std::make_unique<HostVdso>(vdso);
  TRY(controller->start_template(
      [&] { become_template(*image, *on_heap, pages, family.layout.fp); }, orders));
  return std::make_unique<Stub>(family, std::move(controller));
}

}  // namespace cordon::platform::seccomp
