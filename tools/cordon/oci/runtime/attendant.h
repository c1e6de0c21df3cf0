#pragma once

#include "tools/cordon/oci/runtime/context.h"
#include "tools/cordon/relay/streams.h"

namespace cordon::oci {

// Stays with one command, which is held at first, from its Spawn to its end.
class Attendant {
 public:
  Attendant(Context& context, sandbox::Line& line, control::CommandId id,
            const control::Command& command)
      : context_(context),
        line_(line),
        id_(id),
        program_(command.program.empty() ? command.arguments.at(0) : command.program) {}

  // Fails in the words that engines look for.
  Outcome<void> await_ready();
  // Relays streams and signals, and returns the exit status. The last output is still to be
  // flushed.
  Outcome<int> attend(relay::Streams& streams, int signals);
  // Takes the sandbox's events until one is `Awaited`.
  template <class Awaited>
  Outcome<void> await() {
    while (!std::holds_alternative<Awaited>(TRY(next()))) {
    }
    return {};
  }

 private:
  Outcome<sandbox::Event> next();
  void note(const sandbox::Event& event) const;
  Failure explain(const control::Refused& refusal) const;

  Context& context_;
  sandbox::Line& line_;
  control::CommandId id_;
  std::string program_;
};

}  // namespace cordon::oci
