// Guest threads.
#include "kvm/microvm/monitor/handlers.h"
#include "platform/base/cargo.h"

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
  return {.reason = stop.took_shortcut ? Stop::Reason::kShortcut : encode(stop.reason),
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

Result<size_t> carry(Thread& caller, const SpaceRef& space, Direction direction, Address cargo,
                     const Parcel& parcel) {
  if (!Cargo::has_room_for(parcel)) return Errno{EINVAL};
  return copy(caller, space, direction, {parcel.address},
              cargo + offsetof(Cargo, bytes) + parcel.offset, {parcel.size});
}

Result<void> store_outputs(Thread& caller, const SpaceRef& space, Address cargo) {
  TRY(caller.memory.check(cargo, sizeof(Cargo)));
  const auto manifest = TRY(caller.memory.read<Cargo::Manifest>(cargo));
  if (manifest.output_count > manifest.outputs.size()) return Errno{EINVAL};
  for (const Parcel& parcel : std::span(manifest.outputs).first(manifest.output_count)) {
    TRY(carry(caller, space, Direction::kToSpace, cargo, parcel));
  }
  return {};
}

Result<void> load_inputs(Thread& caller, const SpaceRef& space, Address cargo,
                         const Registers& registers) {
  const uint64_t row = registers.rax % std::tuple_size_v<decltype(Cargo::expected)>;
  const auto expected = TRY(caller.memory.read<Cargo::Expectation>(
      cargo + offsetof(Cargo, expected) + row * sizeof(Cargo::Expectation)));
  Cargo::Manifest manifest{};
  pack_inputs(manifest, expected, registers, caller.machine.guest_range().end.value,
              [&](const Parcel& parcel) {
                return carry(caller, space, Direction::kFromSpace, cargo, parcel).value_or(0) ==
                       parcel.size;
              });
  return caller.memory.write(cargo, manifest);
}

}  // namespace

Result<Handle> create_context(Thread& caller, const SpaceRef& space) {
  auto context = std::make_shared<GuestContext>();
  context->share = TRY(caller.machine.contexts.take());
  context->space = space;
  context->thread = TRY(space->memory->create_context());
  return caller.machine.handles.add(std::move(context));
}

Result<void> run(Thread& caller, const ContextRef& context, Address state, Address fp,
                 Address cargo) {
  const std::unique_lock lock(context->in_use, std::try_to_lock);
  if (!lock) return Errno{EBUSY};
  Registers registers = TRY(caller.memory.read<Registers>(state));
  TRY(confine_to_ring_3(registers));
  if (!fp.is_null()) TRY(load_fp(caller, *context->thread, fp));
  if (!cargo.is_null()) TRY(store_outputs(caller, context->space, cargo));

  const platform::Stop stop = context->thread->run(registers);
  if (!cargo.is_null() && stop.reason == platform::Stop::Reason::kSyscall) {
    TRY(load_inputs(caller, context->space, cargo, registers));
  }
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
