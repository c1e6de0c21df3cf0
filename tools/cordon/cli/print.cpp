// The commands that only print: help, the version and the table of syscalls.
#include <cstdio>

#include <fmt/core.h>

#include "sentry/syscalls/table.h"
#include "tools/cordon/cli/commands.h"

namespace cordon::cli {
namespace {

using sentry::Support;
using sentry::Syscall;
using Rows = std::vector<const Syscall*>;

const char* word_for(Support support) {
  return support == Support::kFull ? "full" : support == Support::kPartial ? "partial" : "none";
}

// Notes are single lines of our own, so a backslash is all the escaping that they need.
std::string escaped(std::string_view note, std::string_view special) {
  std::string text;
  for (const char c : note) {
    if (c == '\\' || special.find(c) != std::string_view::npos) text += '\\';
    text += c;
  }
  return text;
}

std::string totals(const Rows& rows) {
  std::array<int, 3> counts{};
  for (const Syscall* row : rows) ++counts[static_cast<size_t>(row->support)];
  return fmt::format("Of {} syscalls, {} have full support, {} partial and {} none.\n", rows.size(),
                     counts[0], counts[1], counts[2]);
}

std::string as_text(const Rows& rows) {
  std::string text = fmt::format("{:>6}  {:24} {:8} NOTE\n", "NUMBER", "NAME", "SUPPORT");
  for (const Syscall* row : rows) {
    text += fmt::format("{:>6}  {:24} {:8} {}", row->number, row->name, word_for(row->support),
                        row->note);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text + "\n" + totals(rows);
}

std::string as_json(const Rows& rows) {
  std::string text = "[";
  for (const Syscall* row : rows) {
    text += fmt::format(R"({}  {{"number": {}, "name": "{}", "support": "{}", "note": "{}"}})",
                        row == rows.front() ? "\n" : ",\n", row->number, row->name,
                        word_for(row->support), escaped(row->note, "\""));
  }
  return text + "\n]\n";
}

std::string as_markdown(const Rows& rows) {
  std::string text =
      "# Syscalls\n\n"
      "`cordon syscalls --markdown` prints this page from the sentry's table.\n\n" +
      totals(rows) +
      "A note says what a partial one lacks.\n\n"
      "| Number | Name | Support | Note |\n"
      "|--:|---|---|---|\n";
  for (const Syscall* row : rows) {
    text += fmt::format("| {} | `{}` | {} | {} |\n", row->number, row->name, word_for(row->support),
                        escaped(row->note, "|*<"));
  }
  return text;
}

}  // namespace

Outcome<int> run(const PrintCommand& command) {
  if (std::fputs(command.text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return failure("cannot write to stdout", Errno::last());
  }
  return 0;
}

Outcome<int> run(const SyscallsCommand& command) {
  using enum SyscallsCommand::Format;
  const Rows rows = sentry::SyscallTable().rows();
  return run(PrintCommand{command.format == kJson       ? as_json(rows)
                          : command.format == kMarkdown ? as_markdown(rows)
                                                        : as_text(rows)});
}

}  // namespace cordon::cli
