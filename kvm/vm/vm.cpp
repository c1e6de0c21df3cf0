#include "kvm/vm/vm.h"

#include <signal.h>

#include "kvm/vm/guarded.h"

namespace cordon::kvm {
namespace {

void accept_signals() {
  guarded::install_handler();
  Vcpu::install_handler();
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGBUS);
  sigaddset(&wanted, SIGURG);
  pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
}

}  // namespace

Outcome<std::unique_ptr<Vm>> Vm::create(const UniqueFd& device, Bytes vdso, uint32_t max_vcpus) {
  accept_signals();
  auto vm = std::make_unique<Vm>(TRY(Machine::create(device)));
  TRY(vm->memory.reserve().context("cannot reserve 8 GiB of addresses for a VM (see ulimit -Hv)"));
  TRY(vm->system.build(vdso).context("cannot give memory to a VM (see ulimit -Hd)"));
  TRY(vm->vcpus.open(max_vcpus).context("KVM cannot make a virtual CPU"));
  return vm;
}

}  // namespace cordon::kvm
