#pragma once

#include <string>
#include <string_view>

namespace cordon {

// Writes "cordon: `message`" as one line on stderr. Control characters are escaped, so the message
// may quote anything.
void log_line(std::string_view message);

// `text` with control characters and invalid UTF-8 written as \xNN, so that it cannot drive a
// terminal or forge a line in a log.
std::string printable(std::string_view text);
// The length of the printable character that `text`, which is not empty, starts with; or 0.
size_t printable_length(std::string_view text);

}  // namespace cordon
