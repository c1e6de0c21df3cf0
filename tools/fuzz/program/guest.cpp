#include "tools/fuzz/program/guest.h"

#include "sentry/describe/definer.h"

namespace cordon::program {
namespace {

constexpr int32_t kNoSuchCall = 500;

describe::Constants events() {
  describe::Constants events;
  for (const char* name :
       {"SIGNAL",      "SIGNAL_ALL",    "TYPE",        "RESIZE",         "HANG_UP",
        "FEED",        "DRAIN",         "PAUSE",       "LIST_PROCESSES", "LIST_CHANGES",
        "LIMIT_HEAP",  "LIMIT_DISK",    "LACK_MEMORY", "EXEC",           "EDIT_HOST",
        "END_GOFER",   "ADD_INTERFACE", "ADD_GATEWAY", "CALL",           "DROP_FLOW",
        "END_NETWORK", "CAPTURE",       "WAIT"}) {
    events.push_back({name, events.size()});
  }
  return events;
}

void define_actions(describe::Definer& define) {
  define.constants({{"HANDLER", kHandler.value},
                    {"RESTORER", kRestorer.value},
                    {"SCRATCH", kScratch.start.value}});
  define.alias("pointer:in(data)");
  define.choice("event", events());
  define.structure(
      "SignalFrame",
      "flags:x64 link:x64 stack:SignalStack registers:x64[15] rsp:address rip:address "
      "rflags:x64 segments:x64 _:pad[32] fp_state:address _:pad[64] blocked:SignalSet");
  define.call(kNoSuchCall, "no_such_call", "");
  define.call(kTouch, "touch", "address");
  define.call(kStore, "store", "address:word value:u32");
  define.call(kCompute, "compute", "milliseconds");
  define.call(kInt80, "int80", "");
  define.call(kReturnTo, "return_to", "frame:in(SignalFrame)");
  define.call(kOutside, "outside", "event number:u32");
}

}  // namespace

const describe::Catalog& catalog() {
  static const describe::Catalog kCatalog(define_actions);
  return kCatalog;
}

}  // namespace cordon::program
