// What the commands share, and the commands themselves. Each returns the program's exit status.
#pragma once

#include <bitset>

#include "tools/cordon/oci/registry/caller.h"
#include "tools/cordon/oci/runtime/commands.h"
#include "tools/cordon/oci/runtime/journal.h"

namespace cordon::oci {

struct Context {
  [[nodiscard]] Outcome<Registry> registry() const { return Registry::open(globals.root); }
  [[nodiscard]] Outcome<Entry> entry() const { return TRY(registry()).find(id); }

  // The first container of the sandbox that `entry` is in.
  [[nodiscard]] Outcome<Entry> launcher_of(const Entry& entry) const;
  // If its launcher is of another release, this runs the whole command line again with that
  // program, and does not return. So call it before changing anything, or reading stdin.
  [[nodiscard]] Outcome<void> defer_to_launcher(const Entry& entry) const;
  [[nodiscard]] Outcome<Caller> call(const Entry& entry,
                                     int patience = Caller::kPatienceMilliseconds) const;

  const Globals& globals;
  const std::string& id;
  Journal& journal;
  std::bitset<3> closed_streams;
  int failure_status = 1;
};

Outcome<int> run(Context& context, const Create& command);
Outcome<int> run(Context& context, const Exec& command);
Outcome<int> run(Context& context, const Start& command);
Outcome<int> run(Context& context, const Kill& command);
Outcome<int> run(Context& context, const Delete& command);
Outcome<int> run(Context& context, const Pause& command);
Outcome<int> run(Context& context, const Update& command);
Outcome<int> run(Context& context, const State& command);
Outcome<int> run(Context& context, const Ps& command);
Outcome<int> run(Context& context, const List& command);
Outcome<int> run(Context& context, const Events& command);
Outcome<int> run(Context& context, const Spec& command);
Outcome<int> run(Context& context, const Features& command);

// These two take an entry that is locked, and unlock it.
Outcome<void> start(Context& context, Entry& entry);
// Kills what is left of it, and removes it.
Outcome<void> destroy(Context& context, Entry& entry);

// Writes to stdout.
Outcome<int> print(std::string_view text);

}  // namespace cordon::oci
