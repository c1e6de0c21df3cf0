// What the audit says of each event. docs/policy.md lists the fields, which are kept for good.
#pragma once

#include "tools/cordon/cli/audit.h"
#include "tools/cordon/sandbox/sandbox.h"

namespace cordon::cli {

AuditRecord record_of(const control::Notice& notice);
AuditRecord record_of(const control::OutsideWanted& wanted);
AuditRecord record_of(const gofer::Notice& notice);
AuditRecord record_of(const gateway::Connection& connection);
AuditRecord record_of(const gateway::Refusal& refusal);

// `question` is the record that a refusal would have.
AuditRecord record_of_answer(AuditRecord question, gateway::Answer answer);

}  // namespace cordon::cli
