// Turns the registers of a call into the parameters of its handler.
#include <tuple>

#include "kvm/microvm/monitor/handlers.h"

namespace cordon::microvm {
namespace {

using Arguments = std::array<uint64_t, 6>;

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

template <class T>
Result<T> decode(const HandleTable& handles, uint64_t raw) {
  const auto valid_if = [](bool condition, T value) -> Result<T> {
    if (!condition) return Errno{EINVAL};
    return value;
  };
  const auto with_sign = static_cast<int64_t>(raw);

  if constexpr (OneOf<T, SharedFd, SpaceRef, ContextRef>) {
    return handles.get<T>(with_sign);
  } else if constexpr (std::is_enum_v<T>) {
    return valid_if(raw <= static_cast<uint64_t>(T::kLast), static_cast<T>(raw));
  } else if constexpr (std::same_as<T, uint32_t>) {
    return valid_if(raw <= UINT32_MAX, static_cast<T>(raw));
  } else if constexpr (std::same_as<T, Duration>) {
    return valid_if(with_sign >= 0, Duration::nanoseconds(with_sign));
  } else if constexpr (std::same_as<T, Word>) {
    return valid_if(raw % sizeof(uint32_t) == 0, {{raw}});
  } else if constexpr (OneOf<T, int64_t, uint64_t>) {
    return static_cast<T>(raw);
  } else if constexpr (std::same_as<T, Address>) {
    return Address{raw};
  } else {
    return valid_if(raw <= T::kMost, {raw});
  }
}

// Decodes one more argument each time round, and with all of them calls the handler.
template <class Value, class... Parameters, class... Decoded>
Result<uint64_t> invoke(Result<Value> (*handler)(Thread&, Parameters...), Thread& caller,
                        const Arguments& arguments, const Decoded&... decoded) {
  constexpr size_t kNext = sizeof...(Decoded);
  if constexpr (kNext < sizeof...(Parameters)) {
    using Next = std::decay_t<std::tuple_element_t<kNext, std::tuple<Parameters...>>>;
    const Next next = TRY(decode<Next>(caller.machine.handles, std::get<kNext>(arguments)));
    return microvm::invoke(handler, caller, arguments, decoded..., next);
  } else if constexpr (std::is_void_v<Value>) {
    TRY(handler(caller, decoded...));
    return uint64_t{0};
  } else {
    return static_cast<uint64_t>(TRY(handler(caller, decoded...)));
  }
}

}  // namespace

Result<uint64_t> dispatch(Thread& caller, Call call, const Arguments& arguments) {
  const auto to = [&](auto handler) { return microvm::invoke(handler, caller, arguments); };
  switch (call) {
    case Call::kExit: return to(handlers::exit);
    case Call::kStartThread: return to(handlers::start_thread);
    case Call::kEndThread: return to(handlers::end_thread);
    case Call::kWait: return to(handlers::wait);
    case Call::kWake: return to(handlers::wake);
    case Call::kClock: return to(handlers::clock);
    case Call::kRandom: return to(handlers::random);
    case Call::kClose: return to(handlers::close);
    case Call::kCreateSpace: return to(handlers::create_space);
    case Call::kChange: return to(handlers::change);
    case Call::kCopy: return to(handlers::copy);
    case Call::kCompareExchange: return to(handlers::compare_exchange);
    case Call::kMeasure: return to(handlers::measure);
    case Call::kBarrier: return to(handlers::barrier);
    case Call::kCreateContext: return to(handlers::create_context);
    case Call::kRun: return to(handlers::run);
    case Call::kInterrupt: return to(handlers::interrupt);
    case Call::kSaveFp: return to(handlers::save_fp);
    case Call::kRead: return to(handlers::read);
    case Call::kWrite: return to(handlers::write);
    case Call::kSend: return to(handlers::send);
    case Call::kReceive: return to(handlers::receive);
    case Call::kSeek: return to(handlers::seek);
    case Call::kStatus: return to(handlers::status);
    case Call::kAllocate: return to(handlers::allocate);
    case Call::kSync: return to(handlers::sync);
    case Call::kCreateMemoryFile: return to(handlers::create_memory_file);
    case Call::kPoll: return to(handlers::poll);
    case Call::kWatch: return to(handlers::watch);
    case Call::kWaitEvents: return to(handlers::wait_events);
  }
  return Errno{ENOSYS};
}

}  // namespace cordon::microvm
