// What guest threads may ask of the host, and then only from the stub's region: template.cpp puts
// that check in front. Everything else traps, and so reaches the sentry.
#include "platform/seccomp/policies/guest_rules.h"

namespace cordon::jail {

Policy policy() { return {"guest thread", Otherwise::kTrap, guest_thread_rules()}; }

}  // namespace cordon::jail
