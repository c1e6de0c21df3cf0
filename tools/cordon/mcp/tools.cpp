#include "tools/cordon/mcp/tools.h"

#include <sys/stat.h>

#include <csignal>

#include <fmt/core.h>

#include "platform/base/encodings.h"
#include "platform/base/log.h"
#include "tools/cordon/cli/diff.h"
#include "tools/cordon/guest/process.h"
#include "tools/cordon/text/text.h"

namespace cordon::mcp {
namespace {

using guest::Answer;
using guest::Cell;
using guest::Language;
using guest::Problem;
using guest::Process;
using guest::Status;
using oci::Json;

constexpr uint64_t kDefaultSeconds = 120;
constexpr int64_t kMaxSeconds = 86'400;
constexpr size_t kMaxImageSize = 4 * kMiB;
constexpr size_t kMaxPage = 60 * kKiB;
constexpr size_t kMaxSkipped = 256 * kMiB;

constexpr std::string_view kDescriptions = R"json([
{"name": "run_command",
 "description": "Run a shell command in the sandbox. Gives its output, and its exit status unless that is 0. Files, and processes left in the background, last from call to call; variables and the directory do not.",
 "inputSchema": {"type": "object", "required": ["command"], "properties": {
   "command": {"type": "string", "description": "For bash, or sh if there is no bash"},
   "directory": {"type": "string", "description": "Where to start"},
   "timeout": {"type": "integer", "description": "Seconds until it is killed (default: 120)"}}}},
{"name": "run_code",
 "description": "Run code in the sandbox, as in a notebook: variables last from call to call. Gives what it prints, the value of its last expression, and matplotlib's figures.",
 "inputSchema": {"type": "object", "required": ["code"], "properties": {
   "code": {"type": "string"},
   "language": {"type": "string", "enum": ["python", "javascript", "bash"], "default": "python"},
   "timeout": {"type": "integer", "description": "Seconds until it is interrupted (default: 120)"}}}},
{"name": "read_file",
 "description": "Read a text file, up to 60 KiB at a time, or a PNG or JPEG image.",
 "annotations": {"readOnlyHint": true},
 "inputSchema": {"type": "object", "required": ["path"], "properties": {
   "path": {"type": "string"},
   "line": {"type": "integer", "description": "The first line to give (default: 1)"}}}},
{"name": "write_file",
 "description": "Create or replace a text file, and make any directories that it needs.",
 "inputSchema": {"type": "object", "required": ["path", "content"], "properties": {
   "path": {"type": "string"},
   "content": {"type": "string"}}}},
{"name": "list_directory",
 "description": "List a directory, with the sizes of its files.",
 "annotations": {"readOnlyHint": true},
 "inputSchema": {"type": "object", "properties": {
   "path": {"type": "string", "description": "By default, where commands start"},
   "depth": {"type": "integer", "description": "How many levels to show (default: 1)"}}}},
{"name": "diff",
 "description": "Show how the sandbox's workspace differs from the real one, which stays as it is until the user runs `cordon apply`.",
 "annotations": {"readOnlyHint": true},
 "inputSchema": {"type": "object", "properties": {
   "names_only": {"type": "boolean", "description": "List the files, in place of a patch"}}}}
])json";

// Many images have no bash.
constexpr const char* kShell =
    R"(if command -v bash >/dev/null; then exec bash -c "$1"; fi; exec sh -c "$1")";

std::string_view image_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n")) return "image/png";
  return bytes.starts_with("\xff\xd8\xff") ? "image/jpeg" : "";
}

void add_event(Transcript& transcript, const Cell::Event& event) {
  if (const auto* printed = std::get_if<Cell::Printed>(&event)) transcript.add(printed->text);
  if (const auto* raised = std::get_if<Cell::Raised>(&event)) {
    transcript.fail(raised->traceback.empty() ? raised->name + ": " + raised->value
                                              : raised->traceback);
  }
  const auto* shown = std::get_if<Cell::Shown>(&event);
  if (shown == nullptr) return;
  for (const auto& [format, data] : shown->formats) {
    if (format == "text") transcript.add_line(data);
    const bool is_image = (format == "png" || format == "jpeg") && from_base64(data);
    if (is_image) transcript.add_image("image/" + format, data);
  }
}

// As many whole lines from `first` on as fit in a page. `bytes` is what has been read already.
Answer<void> add_page(Transcript& transcript, guest::Errand& errand, std::string bytes,
                      uint64_t first) {
  uint64_t line = 1;
  for (uint64_t size = 0;;) {
    if (size > kMaxSkipped)
      return Problem{Status::kTooLarge,
                     fmt::format("that line is not in the first {} MiB", kMaxSkipped / kMiB)};
    size_t skipped = 0;
    for (size_t end = bytes.find('\n'); line < first && end != std::string::npos;
         end = bytes.find('\n', skipped)) {
      skipped = end + 1;
      ++line;
    }
    bytes.erase(0, line < first ? bytes.size() : skipped);
    if (bytes.size() > kMaxPage) break;
    const auto piece = TRY(errand.next<guest::errand::Data>());
    if (!piece) break;
    bytes += piece->bytes;
    size += std::max<size_t>(piece->bytes.size(), 1);
  }
  if (bytes.find('\0') != std::string::npos)
    return Problem{Status::kInvalid, "the file is not text"};
  if (bytes.size() <= kMaxPage) {
    transcript.add(bytes);
    return {};
  }
  const size_t end = bytes.rfind('\n', kMaxPage);
  bytes.resize(end == std::string::npos ? kMaxPage : end + 1);
  transcript.add(bytes);
  if (end == std::string::npos) transcript.add_line("[the rest of this line is left out]");
  const auto count = static_cast<uint64_t>(std::max<ptrdiff_t>(std::ranges::count(bytes, '\n'), 1));
  transcript.add_line(fmt::format("[there is more, from line {}]", first + count));
  return {};
}

}  // namespace

std::string Tools::Call::required(const std::string& name) const {
  if (!arguments[name].exists()) arguments[name].refuse("it is required");
  return arguments[name].text();
}

guest::Deadline Tools::Call::deadline() const {
  return guest::after(
      Duration::seconds(arguments["timeout"].integer(1, kMaxSeconds).value_or(kDefaultSeconds)));
}

Tools::Tools(const guest::Actor& actor, const layer::Layer* layer) : actor_(actor), layer_(layer) {
  for (const Language language : {Language::kPython, Language::kJavaScript, Language::kBash}) {
    interpreters_.try_emplace(language, actor, language, "");
  }
}

Json Tools::descriptions() { return Json::literal(kDescriptions); }

std::optional<Json> Tools::call(std::string_view name, const oci::Field& arguments,
                                pollfd cancelled) {
  Call call{arguments, cancelled};
  const std::optional<Answer<void>> answer = dispatch(name, call);
  if (!answer) return std::nullopt;
  if (!answer->ok()) call.transcript.fail(answer->error().message);
  return call.transcript.finish();
}

std::optional<Answer<void>> Tools::dispatch(std::string_view name, Call& call) {
  if (name == "run_command") return run_command(call);
  if (name == "run_code") return run_code(call);
  if (name == "read_file") return read_file(call);
  if (name == "write_file") return write_file(call);
  if (name == "list_directory") return list_directory(call);
  if (name == "diff") return diff(call);
  return std::nullopt;
}

Answer<void> Tools::run_command(Call& call) const {
  const Process::Options options{
      .command = actor_.command({"/bin/sh", "-c", kShell, "sh", call.required("command")}, {},
                                call.arguments["directory"].text()),
      .deadline = call.deadline()};
  TRY(call.check());
  const auto listener = TRY(Process::start(actor_.remote(), options));
  for (;;) {
    std::array polls{listener->has_news(), call.cancelled};
    guest::await(polls, guest::kNever);
    if (polls[1].revents != 0) {
      listener->process()->signal(SIGKILL);
      return Problem{Status::kAbandoned, "the call was cancelled"};
    }
    const std::optional<Process::News> news = listener->take();
    if (!news) continue;
    if (const auto* output = std::get_if<Process::Output>(&*news)) {
      call.transcript.add(output->bytes);
      continue;
    }
    auto [outcome, is_overdue] = std::get<Process::Ending>(*news);
    const guest::Child::End end = TRY(outcome);
    if (is_overdue) return Problem{Status::kTimedOut, "[killed at its timeout]"};
    if (end.code != 0 || end.signal != 0) call.transcript.fail("[" + end.text() + "]");
    return {};
  }
}

Answer<void> Tools::run_code(Call& call) {
  const Cell cell{.code = call.required("code"),
                  .hear = [&](const Cell::Event& event) -> Answer<void> {
                    add_event(call.transcript, event);
                    return {};
                  },
                  .abandoned = call.cancelled,
                  .deadline = call.deadline()};
  const Language language = TRY(guest::parse_language(call.arguments["language"].text()));
  TRY(call.check());
  TRY(interpreters_.at(language).run(cell));
  if (guest::has_passed(cell.deadline)) call.transcript.fail("[interrupted at its timeout]");
  return {};
}

Answer<void> Tools::read_file(Call& call) const {
  const std::string path = actor_.absolute(call.required("path"));
  const auto line = static_cast<uint64_t>(call.arguments["line"].integer(1).value_or(1));
  TRY(call.check());
  guest::Errand errand = TRY(actor_.send(guest::errand::Read{path}, path));
  const auto start = TRY(errand.next<guest::errand::Data>());
  if (!start) return {};
  const std::string_view type = image_type(start->bytes);
  if (type.empty()) return add_page(call.transcript, errand, start->bytes, line);

  const std::string image = TRY(actor_.read(path, kMaxImageSize));
  if (image.size() > kMaxImageSize)
    return Problem{Status::kTooLarge,
                   fmt::format("the image is over {} MiB", kMaxImageSize / kMiB)};
  call.transcript.add_image(type, to_base64(image));
  return {};
}

Answer<void> Tools::write_file(Call& call) const {
  const std::string path = actor_.absolute(call.required("path"));
  const std::string content = call.required("content");
  TRY(call.check());
  std::string_view rest = content;
  TRY(actor_.write(path, [&] { return Answer<std::string_view>(std::exchange(rest, {})); }));
  call.transcript.add(fmt::format("wrote {} bytes to {}", content.size(), path));
  return {};
}

Answer<void> Tools::list_directory(Call& call) const {
  const std::string path = actor_.absolute(call.arguments["path"].text());
  const auto depth = static_cast<uint32_t>(
      call.arguments["depth"].integer(1, guest::errand::kMaxDepth).value_or(1));
  TRY(call.check());
  for (const guest::errand::Entry& entry : TRY(actor_.list(path, depth))) {
    std::string line = is_within(entry.path, path) ? relative_path(entry.path, path) : entry.path;
    if (S_ISDIR(entry.mode)) line += "/";
    if (S_ISLNK(entry.mode)) line += " -> " + entry.link_target;
    if (S_ISREG(entry.mode)) line += fmt::format(" ({} bytes)", entry.size);
    call.transcript.add_line(printable(line));
  }
  return {};
}

Answer<void> Tools::diff(Call& call) const {
  const cli::DiffCommand command{.as_patch = !call.arguments["names_only"].flag()};
  TRY(call.check());
  if (layer_ == nullptr) {
    return Problem{
        Status::kNotOffered,
        "this sandbox sets no changes aside, as it does with --workspace cow or --layer"};
  }
  return guest::or_status(
      Status::kInternal,
      cli::write_diff(command, *layer_, {}, [&](const std::string& text) -> Outcome<void> {
        call.transcript.add(text);
        return {};
      }));
}

}  // namespace cordon::mcp
