#pragma once

#include "tools/cordon/oci/config/process.h"
#include "tools/cordon/oci/runtime/context.h"
#include "tools/cordon/relay/streams.h"

namespace cordon::oci {

// Whether the options go with the process. Call it before anything is made.
Outcome<void> check_attachment(const Attachment& attachment, const Process& process);

// This process's stdio, for the command. With a console socket, that is first replaced by a new
// host pty, whose master is sent there; then this process must lead a session.
Outcome<relay::Streams> open_streams(const Context& context, const Attachment& attachment,
                                     const Process& process);

}  // namespace cordon::oci
