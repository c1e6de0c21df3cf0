#include "tools/fuzz/program/to_c.h"

#include <sys/syscall.h>

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/bytes.h"
#include "tools/fuzz/program/script.h"
#include "tools/fuzz/program/survey.h"
#include "tools/fuzz/program/world.h"

extern "C" const char cordon_runtime_layout[], cordon_runtime_calls[], cordon_runtime_actions[],
    cordon_runtime_setup[], cordon_runtime_alone[], cordon_runtime_board[], cordon_runtime_tasks[],
    cordon_runtime_director[];

namespace cordon::program {
namespace {

constexpr std::string_view kHeading = R"(// Reproduces a program of Cordon's syscall fuzzer:
//
//   cc -static repro.c -o repro && cordon do --user 0 --cap-add ALL ./repro
//
// Missing files are made in the sandbox's root. If the kind of file system matters, give it one:
// -v DIR:/rw, -v DIR:/cow:cow, or that and --layer for /kept. `cordon replay` has them all.
#define _GNU_SOURCE
#ifndef __clang__
#pragma GCC optimize("no-stack-protector")
#endif
)";

constexpr std::string_view kDirectedMain = R"(
int main(int argc, char** argv) {{
  if (map_board()) resume_after_exec();
  check_kernel(argc, argv);
  make_files();
  char self[4096] = "";
  if (readlink("/proc/self/exe", self, sizeof self - 1) > 0) make("{}", S_IFLNK, self, 0);
  unlink(BOARD_PATH);
  make(BOARD_PATH, S_IFREG | 0666, "", 0);
  if (truncate(BOARD_PATH, sizeof *board) != 0 || !map_board()) return perror(BOARD_PATH), 125;
  board->turn_count = sizeof turns / sizeof *turns;
  put((long)board->turns, turns, sizeof turns);
  direct();
}}
)";

// Without what only a header needs.
std::string piece(std::string_view source) {
  std::string out = "\n";
  for (const std::string_view line : split(trim(source), '\n')) {
    if (line == "#pragma once" || line.starts_with("#include \"")) continue;
    if (!line.empty() || !out.ends_with("\n\n")) out.append(line).append("\n");
  }
  return out;
}

std::string literal(std::string_view text) {
  std::string out = "\"";
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    const bool has_digit_next =
        index + 1 < text.size() && text[index + 1] >= '0' && text[index + 1] <= '9';
    if (letter == '\n') {
      out += "\\n";
    } else if (letter < ' ' || letter > '~') {
      out += fmt::format("\\{:0{}o}", static_cast<uint8_t>(letter), has_digit_next ? 3 : 1);
    } else {
      if (letter == '"' || letter == '\\' || letter == '?') out += '\\';
      out += letter;
    }
  }
  return out + '"';
}

std::string number(uint64_t value) {
  const auto small = static_cast<int64_t>(value);
  return small >= -4096 && small <= 0xffff ? std::to_string(small) : fmt::format("{:#x}", value);
}

struct Repetition {
  size_t period = 0;
  size_t size = 0;
};

// The one that `data` starts with, if it is long enough to be worth a line.
std::optional<Repetition> repetition_in(std::string_view data) {
  constexpr size_t kLongestPeriod = 64;
  constexpr size_t kShortest = 256;
  for (size_t period = 1; period <= kLongestPeriod && data.size() >= kShortest; ++period) {
    size_t size = period;
    while (size < data.size() && data[size] == data[size - period]) ++size;
    if (size >= kShortest) return Repetition{period, size};
  }
  return std::nullopt;
}

bool is_exec(int32_t number) { return number == SYS_execve || number == SYS_execveat; }

class Writer {
 public:
  Writer(const Program& program, std::vector<Step> steps)
      : program_(program), steps_(std::move(steps)) {
    std::set<std::string> taken;
    for (const std::string& name : program.names) {
      std::string unique = "v_" + name;
      while (!taken.insert(unique).second) unique += '_';
      names_.push_back(unique);
    }
  }

  std::string write() && {
    out_ = kHeading;
    if (any_call(needs_fuzzer))
      out_ += "// Only the fuzzer can do pause, fail and outside(), so they are left out.\n";
    out_ += piece(cordon_runtime_layout) + piece(cordon_runtime_calls);
    if (any_call([](const Call& call) { return is_action(call.call->number); }))
      out_ += piece(cordon_runtime_actions);
    out_ += piece(cordon_runtime_setup);
    write_files();
    if (any_call(needs_director)) {
      write_directed();
    } else {
      write_alone();
    }
    return std::move(out_);
  }

 private:
  static bool is_action(int32_t number) { return number >= kTouch && number != kOutside; }

  // A terminal takes a new session, which the leader of a job cannot start.
  static bool needs_director(const Call& call) {
    return starts_task(call.call->number) || is_exec(call.call->number) ||
           has_text(call, [](std::string_view text) {
             return text.starts_with("/dev/tty") || text.starts_with("/dev/pt");
           });
  }

  template <class F>
  [[nodiscard]] bool any_call(F test) const {
    return std::ranges::any_of(program_.calls, test);
  }

  void line(std::string_view text) { out_.append(indent_, ' ').append(text).append("\n"); }

  void write_files() {
    out_ += "\nstatic void make_files(void) {\n";
    for (const std::string_view tree : split("cow rw ro kept", ' ')) {
      const auto names_tree = [&](std::string_view text) {
        return text.find(tree) != std::string_view::npos;
      };
      if (!any_call([&](const Call& call) { return has_text(call, names_tree); })) continue;
      line(fmt::format(R"(make("/{}", S_IFDIR | 0755, "", 0);)", tree));
      for (const SampleFile& file : kSampleFiles) {
        const uint32_t mode = file.mode;
        const char* type = S_ISDIR(mode)   ? "S_IFDIR"
                           : S_ISLNK(mode) ? "S_IFLNK"
                           : S_ISREG(mode) ? "S_IFREG"
                                           : "S_IFIFO";
        line(fmt::format(R"(make("/{}/{}", {} | {:#o}, {}, {});)", tree, file.path, type,
                         mode & 07777, literal(file.text), file.repeats));
      }
    }
    line(R"(if (chdir("/tmp") != 0) exit(125);)");
    out_ += "}\n";
  }

  void write_alone() {
    constexpr int kPatience = 200;
    out_ += piece(cordon_runtime_alone) + "\n";
    for (const std::string& name : names_) out_ += fmt::format("long {} = kNoValue;\n", name);
    out_ += "\nint main(int argc, char** argv) {\n";
    line("check_kernel(argc, argv);\n  make_files();\n  begin_alone();");
    for (size_t index = 0; index < steps_.size(); ++index) {
      out_ += '\n';
      line("// " + print(program_, program_.calls[index]));
      if (steps_[index].number == kOutside) continue;
      line(fmt::format("allow({});", kPatience + short_timeout(program_.calls[index])));
      write_step(steps_[index], "");
    }
    out_ += "\n  sys(SYS_exit_group, 0);\n}\n";
  }

  void write_directed() {
    out_ += piece(cordon_runtime_board) + piece(cordon_runtime_tasks);
    out_ += piece(cordon_runtime_director) + "\n";
    for (size_t index = 0; index < names_.size(); ++index) {
      out_ += fmt::format("#define {} board->variables[{}]\n", names_[index], index);
    }
    out_ += "\nstatic const struct Turn turns[] = {\n";
    for (size_t index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      line(fmt::format("  {{{}, .task = {}, .new_task = {}, .timeout = {}}},",
                       step.number == kOutside ? "kNoCall" : number_of(step), step.task,
                       step.new_task, short_timeout(program_.calls[index])));
    }
    out_ += "};\n\nstatic long perform(int step) {\n  long result = 0;\n  switch (step) {\n";
    indent_ = 6;
    for (size_t index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      out_ += fmt::format("    case {}:  // {}\n", index, print(program_, program_.calls[index]));
      if (step.number != kOutside) write_step(step, "result = ");
      line("break;");
    }
    out_ += "  }\n  return result;\n}\n" + fmt::format(kDirectedMain, kGuestPath);
  }

  void write_step(const Step& step, std::string_view assignment) {
    write_data(step.data_address, as_text(step.data));
    for (const Slot& slot : step.inputs) {
      line(fmt::format("{} = {};", place(slot), operand(slot.operand)));
    }
    std::string call = invocation(step);
    if (step.result) {
      if (is_exec(step.number)) line(names_[*step.result] + " = 0;");
      call = names_[*step.result] + " = " + call;
    }
    if (step.captures.empty()) return line(fmt::format("{}{};", assignment, call));
    line(fmt::format("if (!FAILED({}{})) {{", assignment, call));
    for (const Slot& slot : step.captures) {
      line(fmt::format("  {} = {};", names_[*slot.operand.variable], place(slot)));
    }
    line("}");
  }

  // The memory starts as zeros.
  void write_data(Address start, std::string_view data) {
    constexpr size_t kLineSize = 32;
    for (size_t at = 0; (at = data.find_first_not_of('\0', at)) != std::string_view::npos;) {
      const auto repetition = repetition_in(data.substr(at));
      std::string_view part = data.substr(at, repetition ? repetition->period : kLineSize);
      if (!repetition) part = part.substr(0, part.find_last_not_of('\0') + 1);
      const uint64_t address = start.value + at;
      line(fmt::format("put({:#x}, {}, {});", address, literal(part), part.size()));
      if (repetition) {
        line(fmt::format("put({:#x}, (void*){:#x}, {});", address + part.size(), address,
                         repetition->size - part.size()));
      }
      at += repetition ? repetition->size : part.size();
    }
  }

  static std::string place(const Slot& slot) {
    const size_t size = slot.type->size;
    const char* type = size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
    const char* sign = !slot.type->is_signed ? "unsigned " : size == 1 ? "signed " : "";
    return fmt::format("*({}{}*){:#x}", sign, type, slot.address.value);
  }

  [[nodiscard]] std::string operand(const Operand& value) const {
    if (!value.variable) return number(value.constant);
    return names_[*value.variable] + (value.constant == 0 ? "" : " + " + number(value.constant));
  }

  // The system's headers may not know the newer ones.
  static std::string number_of(const Step& step) {
    const describe::Call& call = *catalog().find_call(step.number);
    const bool is_known = call.is_implemented && step.number <= SYS_statx;
    return is_known ? "SYS_" + call.name : std::to_string(step.number);
  }

  [[nodiscard]] std::string invocation(const Step& step) const {
    const describe::Call& call = *catalog().find_call(step.number);
    size_t count = step.arguments.size();
    while (count > 0 && operand(step.arguments[count - 1]) == "0") --count;
    std::string text = step.new_task != 0
                           ? fmt::format("start({}, {}", step.new_task, number_of(step))
                           : "sys(" + number_of(step);
    if (is_action(step.number)) {
      text = call.name + "(";
      count = call.usual.parameters.size();
    } else {
      count = std::max(count, std::min(call.usual.parameters.size(), step.arguments.size()));
    }
    for (size_t index = 0; index < count; ++index) {
      text += (text.back() == '(' ? "" : ", ") + operand(step.arguments[index]);
    }
    return text + ")";
  }

  const Program& program_;
  std::vector<Step> steps_;
  std::vector<std::string> names_;  // Of the variables, in C.
  std::string out_;
  size_t indent_ = 2;
};

}  // namespace

Outcome<std::string> to_c(const Program& program) {
  return Writer(program, TRY(lay_out(program))).write();
}

}  // namespace cordon::program
