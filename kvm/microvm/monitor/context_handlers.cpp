// Guest threads.
#include "kvm/microvm/monitor/handlers.h"

namespace cordon::microvm::handlers {
namespace {

Stop::Reason encode(platform::Stop::Reason reason) {
  using From = platform::Stop::Reason;
  switch (reason) {
    case From::kSyscall: return Stop::Reason::kSyscall;
    case From::kForeignSyscall: return Stop::Reason::kForeignSyscall;
    case From::kFault: return Stop::Reason::kFault;
    case From::kInterrupted: return Stop::Reason::kInterrupted;
    case From::kDied: break;
  }
  return Stop::Reason::kDied;
}

Stop encode(const platform::Stop& stop) {
  return {.reason = encode(stop.reason),
          .syscall_number = stop.syscall_number,
          .signal = stop.fault.signal,
          .code = stop.fault.code,
          .address = stop.fault.address,
          .trap_number = stop.fault.trap_number,
          .error_code = stop.fault.error_code};
}

// Not inlined, so that the frame of a thread that runs a guest does not hold the state.
[[gnu::noinline]] Result<void> load_fp(Thread& caller, platform::Context& context, Address from) {
  FpState state;
  TRY(caller.memory.copy_in(from, mutable_bytes_of(state)));
  if (!state.loadable(caller.machine.platform.layout().fp)) return Errno{EINVAL};
  context.load_fp(state);
  return {};
}

}  // namespace

Result<Handle> create_context(Thread& caller, const SpaceRef& space) {
  auto context = std::make_shared<GuestContext>();
  context->share = TRY(caller.machine.contexts.take());
  context->space = space;
  context->thread = TRY(space->memory->create_context());
  return caller.machine.handles.add(std::move(context));
}

Result<void> run(Thread& caller, const ContextRef& context, Address state, Address fp) {
  const std::unique_lock lock(context->in_use, std::try_to_lock);
  if (!lock) return Errno{EBUSY};
  Registers registers = TRY(caller.memory.read<Registers>(state));
  TRY(confine_to_ring_3(registers));
  if (!fp.is_null()) TRY(load_fp(caller, *context->thread, fp));

  const platform::Stop stop = context->thread->run(registers);
  return caller.memory.write(state, Run{registers, encode(stop)});
}

Result<void> interrupt(Thread& /*caller*/, const ContextRef& context, Interruption interruption) {
  if (interruption == Interruption::kKill) {
    context->thread->kill();
  } else {
    context->thread->interrupt();
  }
  return {};
}

Result<void> save_fp(Thread& caller, const ContextRef& context, Address fp) {
  const std::unique_lock lock(context->in_use, std::try_to_lock);
  if (!lock) return Errno{EBUSY};
  FpState state;
  context->thread->save_fp(state);
  return caller.memory.write(fp, state);
}

}  // namespace cordon::microvm::handlers
