// The siginfo of a signal that a task takes. What it holds depends on the signal and its code.
#include <csignal>

#include <fmt/core.h>

#include "sentry/describe/definer.h"

namespace cordon::describe {

void define_delivered_signals(Definer& define) {
  std::string choices;
  const auto add = [&](const std::string& name, const std::string& signal, const std::string& code,
                       std::string_view rest) {
    define.structure(name,
                     fmt::format("signal:{} _:pad[4] code:{} _:pad[4] {}", signal, code, rest));
    choices += (choices.empty() ? "" : "|") + name;
  };
  const auto raised = [&](const std::string& signal, const Constants& codes, const char* rest) {
    define.choice(signal + "_code", codes);
    add(signal + "_info", "i32=" + signal, signal + "_code", rest);
  };
  // These come first, since any signal can be sent so.
  add("KillInfo", "signal", "i32=SI_USER", "pid uid");
  add("TkillInfo", "signal", "i32=SI_TKILL", "pid uid");
  add("QueueInfo", "signal", "i32=SI_QUEUE", "pid uid value:x64");
  add("TimerInfo", "signal", "i32=SI_TIMER", "timer overruns:i32 value:x64");
  add("KernelInfo", "signal", "i32=SI_KERNEL", "");
  raised("SIGCHLD", NAMED(CLD_EXITED, CLD_KILLED, CLD_DUMPED, CLD_STOPPED, CLD_CONTINUED),
         "pid uid status:i32");
  raised("SIGSEGV", NAMED(SEGV_MAPERR, SEGV_ACCERR), "address");
  raised("SIGBUS", NAMED(BUS_ADRALN, BUS_ADRERR), "address");
  raised("SIGILL", NAMED(ILL_ILLOPC, ILL_ILLOPN, ILL_PRVOPC), "address");
  raised("SIGFPE",
         NAMED(FPE_INTDIV, FPE_INTOVF, FPE_FLTDIV, FPE_FLTOVF, FPE_FLTUND, FPE_FLTRES, FPE_FLTINV),
         "address");
  raised("SIGIO", NAMED(POLL_IN, POLL_OUT, POLL_MSG, POLL_ERR, POLL_PRI, POLL_HUP), "band:x64 fd");
  add("OtherInfo", "signal", "signal_code", "");
  define.alias("delivered_signal:" + choices);
}

}  // namespace cordon::describe
