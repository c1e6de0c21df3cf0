// The lines of a script that write to a tree of the layer, as a fallen sentry could.
//
//   file PATH MODE TEXT         a file of any type; TEXT is its contents or its target
//   whiteout PATH
//   redirect PATH MODE ORIGIN   a directory with a record; ORIGIN is "-" if it is opaque, "/" for
//   the root stub PATH KEY MODE ORIGIN   a stub and its record; KEY is a number body KEY MODE TEXT
//   index PATH VERSION LONG_IDS NAME...
//   hard PATH PATH              a second name for a file
//   garble PATH OFFSET BYTES    these two change a regular file
//   resize PATH SIZE
#pragma once

#include "tools/fuzz/common/script/script.h"

namespace cordon::fuzz {

// Other verbs do nothing, and so does a line that the file system refuses.
void write_to_upper(int tree, Line& line);

}  // namespace cordon::fuzz
