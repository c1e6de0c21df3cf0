#pragma once

#include <string>
#include <vector>

#include "platform/base/channel.h"

namespace cordon::test {

// Makes the attempt that the first of `words` names, as a sentry would that had fallen to its
// guest, and logs what it gained. The others are its arguments, and then the launcher's pid and the
// address of some of its memory.
void make_attempt(const std::vector<std::string>& words, Channel& launcher);

}  // namespace cordon::test
