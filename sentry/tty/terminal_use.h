#pragma once

namespace cordon::sentry {

// The ways in which a program shows that it wants a terminal's keyboard.
enum class TerminalUse {
  kRead,
  kPoll,       // For input.
  kConfigure,  // With settings that differ.
};

}  // namespace cordon::sentry
