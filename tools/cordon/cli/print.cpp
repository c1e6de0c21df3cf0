// The commands that only print: help, the version and the tables of syscalls.
#include <cstdio>

#include <fmt/core.h>

#include "sentry/syscalls/table.h"
#include "tools/cordon/cli/commands.h"
#include "tools/cordon/cli/json.h"
#include "tools/cordon/sandbox/host_calls.h"

namespace cordon::cli {
namespace {

using sentry::Support;
using sentry::Syscall;
using Rows = std::vector<const Syscall*>;

const char* word_for(Support support) {
  return support == Support::kFull ? "full" : support == Support::kPartial ? "partial" : "none";
}

std::string markdown_cell(std::string_view note) {
  std::string text;
  for (const char c : note) {
    if (std::string_view("\\|*<").find(c) != std::string_view::npos) text += '\\';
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
    JsonObject object;
    object.number("number", row->number).text("name", row->name);
    object.text("support", word_for(row->support)).text("note", row->note);
    text += (row == rows.front() ? "\n  " : ",\n  ") + object.finish();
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
                        markdown_cell(row->note));
  }
  return text;
}

std::string host_calls_as_text() {
  constexpr size_t kWidth = 80;
  std::string text;
  for (const auto& [role, description, calls] : sandbox::host_calls()) {
    text += fmt::format("{}{} ({}): {} calls", text.empty() ? "" : "\n", role, description,
                        calls.size());
    size_t column = kWidth;
    for (const std::string_view call : calls) {
      if (column + call.size() >= kWidth) {
        text += "\n ";
        column = 1;
      }
      text.append(" ").append(call);
      column += call.size() + 1;
    }
    text += '\n';
  }
  return text;
}

std::string host_calls_as_json() {
  JsonObject roles;
  for (const auto& [role, description, calls] : sandbox::host_calls()) {
    roles.texts(role, std::vector<std::string>(calls.begin(), calls.end()));
  }
  return roles.finish() + "\n";
}

}  // namespace

Outcome<int> run(const PrintCommand& command) {
  if (std::fwrite(command.text.data(), 1, command.text.size(), stdout) != command.text.size() ||
      std::fflush(stdout) != 0) {
    return failure("cannot write to stdout", Errno::last());
  }
  return 0;
}

Outcome<int> run(const SyscallsCommand& command) {
  using enum SyscallsCommand::Format;
  if (command.of_host) {
    return run(PrintCommand{command.format == kJson ? host_calls_as_json() : host_calls_as_text()});
  }
  const Rows rows = sentry::SyscallTable().rows();
  return run(PrintCommand{command.format == kJson       ? as_json(rows)
                          : command.format == kMarkdown ? as_markdown(rows)
                                                        : as_text(rows)});
}

}  // namespace cordon::cli
