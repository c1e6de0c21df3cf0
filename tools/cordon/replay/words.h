// What became of a call, in a few words that hold no line break.
#pragma once

#include "tools/cordon/replay/outputs.h"

namespace cordon::replay {

// Such as "= 3", "= ENOENT" or "its task died".
std::string outcome_of(const program::Call& call, const Fate& fate);
// Such as `Stat.size=6`. Long text is cut, but shows what is at `focus`.
std::string spell(const Detail& detail, size_t focus = 0);
// The outcome, with how the call came to it and the main things that it left in memory.
std::string story_of(const Script& script, size_t index, const Fate& fate);
// The call's name, with the constants that select a variant: "ioctl TCGETS".
std::string title_of(const program::Call& call);

}  // namespace cordon::replay
