#pragma once

#include "platform/base/channel.h"
#include "sentry/fs/tmpfs/tmpfs.h"

namespace cordon::sentry {

// Asks the launcher for each file, over `channel`. May be called with any sleeping mutex held.
ScratchFiles scratch_files_from(Channel channel);

}  // namespace cordon::sentry
