// The command line of an OCI runtime, which is runc's.
#pragma once

#include "tools/cordon/cli/command_line.h"
#include "tools/cordon/cli/parser.h"

namespace cordon::cli {

// Adds the options that come before a verb.
void add_global_options(Parser& parser, oci::Globals& globals);

std::vector<Parser::Verb> container_verbs();
// `verb` is one of those, and `words` follow it.
Command parse_container_verb(const Parser::Verb& verb, Words words, oci::Globals globals);

}  // namespace cordon::cli
