#include "platform/seccomp/seccomp_platform.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <asm/hwcap2.h>
#include <linux/membarrier.h>

#include <condition_variable>

#include "platform/seccomp/template.h"
#include "platform/stub/images.h"

namespace cordon::platform::seccomp {
namespace {

class SeccompPlatform final : public Platform {
 public:
  ~SeccompPlatform() override {
    if (!nursery_.joinable()) return;
    std::unique_lock lock(mutex_);
    closing_ = true;
    spare_taken_.notify_one();
    lock.unlock();
    nursery_.join();
  }

  Outcome<void> start(const HostVdso& vdso) {
    family_.layout = {.guest = {{0x10000}, {stub::kBase}},
                      .vdso = {{stub::kBase + STUB_VDSO}, {stub::kBase + STUB_ORDERS}},
                      .fp = FpLayout::detect(),
                      .hwcap = cpu_features(),
                      .hwcap2 = getauxval(AT_HWCAP2),
                      .shortcut = {stub::code_image().subspan(STUB_PROLOGUE, STUB_PROLOGUE_SIZE),
                                   {stub::kBase + STUB_ENTRY_SHORTCUT}}};
    family_.pool = TRY(SlotPool::create().context(
        "cannot make 2 GiB of sparse memory to share with guests (see ulimit -Hf and -Hv)"));
    template_ = TRY(create_template(family_, vdso).context("cannot start a process for guests"));
    std::array<std::byte, 1> probe{};
    if (template_->read(family_.layout.vdso.start, probe) == 0) {
      return Failure{
          "this host does not let a process read its children's memory; "
          "set kernel.yama.ptrace_scope to 1 or 0"};
    }
    // Its first steps need host calls that the sentry's filter will deny.
    std::unique_lock lock(mutex_);
    nursery_ = std::thread([this] { keep_a_spare(); });
    spare_made_.wait(lock, [&] { return nursery_running_; });
    return {};
  }

  [[nodiscard]] const Layout& layout() const override { return family_.layout; }

  Result<std::unique_ptr<AddressSpace>> create_address_space() override {
    std::unique_lock lock(mutex_);
    spare_made_.wait(lock, [&] { return spare_.has_value(); });
    auto space = *std::exchange(spare_, std::nullopt);
    lock.unlock();
    spare_taken_.notify_one();
    // The spare may have failed for a reason that has passed.
    if (!space.ok()) return template_->fork();
    return space;
  }

  Result<void> memory_barrier() override {
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0) return Errno::last();
    return {};
  }

 private:
  // What Linux gives as AT_HWCAP. glibc's getauxval has other ideas.
  static uint64_t cpu_features() {
    uint32_t leaf = 1;
    uint32_t features = 0;
    asm("cpuid" : "+a"(leaf), "=d"(features) : : "ebx", "ecx");
    return features;
  }

  // Every exec takes a fresh stub, so have one ready.
  void keep_a_spare() {
    std::unique_lock lock(mutex_);
    nursery_running_ = true;
    spare_made_.notify_one();
    while (!closing_) {
      lock.unlock();
      auto space = template_->fork();
      lock.lock();
      spare_ = std::move(space);
      spare_made_.notify_one();
      spare_taken_.wait(lock, [&] { return !spare_ || closing_; });
    }
  }

  Family family_;
  std::unique_ptr<Stub> template_;
  std::mutex mutex_;
  std::condition_variable spare_made_;
  std::condition_variable spare_taken_;
  std::optional<Result<std::unique_ptr<AddressSpace>>> spare_;
  bool nursery_running_ = false;
  bool closing_ = false;
  std::thread nursery_;
};

}  // namespace

Outcome<std::unique_ptr<Platform>> create_platform(const HostVdso& vdso) {
  if ((getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0) {
    return Failure{"this CPU or kernel lacks FSGSBASE; run `cordon doctor`"};
  }
  // Stubs answer by signals, which must wait to be collected. New threads inherit this mask.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);

  auto platform = std::make_unique<SeccompPlatform>();
  TRY(platform->start(vdso));
  return std::unique_ptr<Platform>(std::move(platform));
}

}  // namespace cordon::platform::seccomp
