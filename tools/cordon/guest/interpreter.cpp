#include "tools/cordon/guest/interpreter.h"

#include <csignal>

#include <fmt/core.h>

#include "platform/base/ascii.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"

// In drivers/texts.S.
extern "C" const char cordon_python_driver[], cordon_javascript_driver[], cordon_bash_driver[];

namespace cordon::guest {
namespace {

constexpr size_t kMaxReply = 16 * kMiB;
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxWaiting = 16;
constexpr Duration kPulse = Duration::seconds(5);
// For a cell to give way, once it has begun and has been interrupted; and for it to begin.
constexpr Duration kGrace = Duration::seconds(2);
constexpr Duration kGraceForFirst = Duration::milliseconds(500);
constexpr Duration kGraceToBegin = Duration::seconds(20);
constexpr std::string_view kFormats = "text html markdown svg png jpeg pdf latex javascript";

std::vector<std::string> arguments_for(Language language) {
  switch (language) {
    case Language::kPython: return {"python3", "-u", "-c", cordon_python_driver};
    case Language::kJavaScript: return {"node", "-e", cordon_javascript_driver};
    case Language::kBash: break;
  }
  return {"bash", "-c", cordon_bash_driver, "bash"};
}

// Node dies of a SIGINT that comes just as a cell starts to wait, so that is for one that never
// does.
std::vector<int32_t> interrupts_for(Language language) {
  return language == Language::kJavaScript ? std::vector{SIGUSR2, SIGINT} : std::vector{SIGINT};
}

// Without a last character of UTF-8 that is not all there.
size_t whole_length(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const auto length =
        static_cast<size_t>(std::countl_one(static_cast<uint8_t>(text[text.size() - back])));
    if (length != 1) return length > back ? text.size() - back : text.size();
  }
  return text.size();
}

Cell::Shown shown_in(const oci::Field& reply) {
  Cell::Shown shown{reply["is_main"].flag()};
  for (const std::string_view format : split(kFormats, ' ')) {
    const std::string name(format);
    if (reply[name].exists()) shown.formats[name] = reply[name].text();
  }
  if (reply["json"].exists()) shown.json = reply["json"].copy();
  return shown;
}

}  // namespace

Answer<Language> parse_language(std::string_view name) {
  const std::string word = lower_case(name);
  if (word.empty() || word == "python") return Language::kPython;
  if (word == "javascript" || word == "js") return Language::kJavaScript;
  if (word == "bash") return Language::kBash;
  return Problem{
      Status::kMissing,
      fmt::format("there is no language '{}'; there are python, javascript and bash", name)};
}

std::string_view name_of(Language language) {
  return language == Language::kPython ? "python"
         : language == Language::kBash ? "bash"
                                       : "javascript";
}

struct Interpreter::Program {
  explicit Program(Bell bell) : next_cell(std::move(bell)) {}
  Program(const Program&) = delete;
  ~Program() { stop_discarding(); }

  // Between cells. A server that a cell has started would stop once its log had filled the pipe.
  void discard_output() {
    Answer<std::thread> thread = start_thread([this] {
      for (;;) {
        std::array polls{readable(outputs[0].reader.get()), readable(outputs[1].reader.get()),
                         next_cell.rung()};
        await(polls, kNever);
        if (polls[2].revents != 0) return;
        for (Pipe& output : outputs) output.take();
      }
    });
    if (thread.ok()) discarder = thread.take();
  }

  void stop_discarding() {
    next_cell.ring();
    if (discarder.joinable()) discarder.join();
    next_cell.silence();
  }

  Bell next_cell;
  std::thread discarder;
  std::shared_ptr<Child> child;
  std::array<Pipe, 2> outputs;
  Pipe requests;
  Pipe replies;
  uint64_t cells = 0;
};

// One cell, from its request to its end.
class Interpreter::Turn {
 public:
  Turn(Remote& remote, Program& program, const Cell& cell, Language language)
      : remote_(remote), program_(program), cell_(cell), signals_(interrupts_for(language)) {
    for (const auto& [name, value] : cell.variables)
      request_ += fmt::format("{}={}{}", name, value, '\0');
    request_.append(1, '\0').append(cell.code).append(1, '\0');
  }

  // Says whether the program is fit for another.
  Answer<bool> run() {
    tell(Cell::Begun{++program_.cells});
    while (!has_ended_) {
      std::array polls{readable(program_.outputs[0].reader.get()),
                       readable(program_.outputs[1].reader.get()),
                       readable(program_.replies.reader.get()),
                       writable(request_.empty() ? -1 : program_.requests.writer.get()),
                       program_.child->ended(),
                       is_interrupted_ ? pollfd{.fd = -1} : cell_.abandoned};
      if (!await(polls, std::min(deadline_, after(kPulse)))) tell(Cell::Pulse{});
      if (polls[3].revents != 0) send_request();
      // What was printed before a reply is there by the time that the reply is.
      const std::string replies = program_.replies.take();
      pass_on_output();
      if (const Outcome<void> heard = hear(replies); !heard.ok())
        return give_up(heard.error().message);
      if (!has_ended_ && replies.empty() && polls[4].revents != 0) {
        const Child::End end = TRY(program_.child->end());
        return give_up("the interpreter ended, with " + end.text());
      }
      if (has_ended_) break;
      if (is_interrupted_ && remote_.is_paused()) deadline_ = after(kGraceToBegin);
      const bool is_time_up = has_passed(deadline_);
      if (is_time_up && is_interrupted_ && (!has_begun_ || signals_.empty()))
        return give_up("the code did not give way to an interrupt");
      if (is_time_up || (!is_interrupted_ && (!is_heard_ || polls[5].revents != 0))) interrupt();
    }
    return true;
  }

 private:
  void tell(const Cell::Event& event) { is_heard_ = is_heard_ && cell_.hear(event).ok(); }

  bool give_up(const std::string& reason) {
    tell(Cell::Raised{"ContextLost", reason + "; the next cell starts afresh"});
    return false;
  }

  void interrupt() {
    is_interrupted_ = true;
    deadline_ = after(has_begun_ ? kGrace : kGraceToBegin);
    if (!has_begun_) return;
    remote_.signal(*program_.child, signals_.front());
    signals_.erase(signals_.begin());
    if (!signals_.empty()) deadline_ = after(kGraceForFirst);
  }

  void send_request() {
    const Result<size_t> size = host::write(program_.requests.writer.get(), text_bytes(request_));
    // Otherwise the program has ended, which says more.
    if (!size.failed_with(EAGAIN)) request_.erase(0, size.value_or(request_.size()));
  }

  void pass_on_output() {
    for (size_t index = 0; index < printed_.size(); ++index) {
      std::string& text = printed_[index];
      text += program_.outputs[index].take();
      const size_t size = whole_length(text);
      if (size != 0) tell(Cell::Printed{index == 1, text.substr(0, size)});
      text.erase(0, size);
    }
  }

  Outcome<void> hear(std::string_view replies) {
    while (!replies.empty() && !has_ended_) {
      const size_t end = replies.find('\n');
      gather(replies.substr(0, end));
      if (end == std::string_view::npos) break;
      replies.remove_prefix(end + 1);
      if (refusal_) {
        tell(Cell::Raised{"ResultTooLarge", *std::exchange(refusal_, std::nullopt)});
      } else {
        TRY(act_on(std::exchange(reply_, {})));
        ignore(cell_.hold(0));  // Less is never refused.
      }
    }
    return {};
  }

  void gather(std::string_view piece) {
    if (refusal_) return;
    const size_t size = reply_.size() + piece.size();
    const Answer<void> held =
        size <= kMaxReply
            ? cell_.hold(size)
            : Problem{Status::kTooLarge,
                      fmt::format("a result is over {} MiB; write it to a file", kMaxReply / kMiB)};
    if (held.ok()) {
      reply_ += piece;
      return;
    }
    refusal_ = held.error().message;
    std::string().swap(reply_);
    ignore(cell_.hold(0));
  }

  Outcome<void> act_on(const std::string& line) {
    const oci::Field reply =
        TRY(oci::Field::parse(line, "the interpreter's reply", {kMaxReply, kMaxValues}));
    const std::string type = reply["type"].text();
    if (type == "result") tell(shown_in(reply));
    if (type == "error")
      tell(Cell::Raised{reply["name"].text(), reply["value"].text(), reply["traceback"].text()});
    if (type == "begin" && !std::exchange(has_begun_, true) && is_interrupted_) interrupt();
    has_ended_ = type == "end";
    return reply.verdict();
  }

  Remote& remote_;
  Program& program_;
  const Cell& cell_;
  std::vector<int32_t> signals_;  // Those that are still to be tried.
  Deadline deadline_ = cell_.deadline;
  std::string request_;  // What is still to be sent.
  std::string reply_;
  std::optional<std::string> refusal_;  // Why the rest of that reply is being dropped.
  std::array<std::string, 2> printed_;
  bool is_heard_ = true;
  bool has_begun_ = false;
  bool is_interrupted_ = false;
  bool has_ended_ = false;
};

Answer<void> Interpreter::run(const Cell& cell) {
  TRY(check_variables(cell.variables));
  const size_t count = ++cells_;
  const Defer leave([this] { --cells_; });
  if (count > kMaxWaiting)
    return Problem{Status::kTooMany,
                   fmt::format("the context has {} cells to run already", kMaxWaiting)};
  std::unique_lock turn(turn_, std::defer_lock);
  while (!turn.try_lock_until(std::min(cell.deadline, after(kPulse)))) {
    if (has_passed(cell.deadline))
      return Problem{Status::kTimedOut, "an earlier cell is still running"};
    TRY(cell.hear(Cell::Pulse{}));
  }
  if (await(cell.abandoned, after({})))
    return Problem{Status::kAbandoned, "the cell is no longer wanted"};

  const std::shared_ptr<Program> program = TRY(provide_program());
  program->stop_discarding();
  const Answer<bool> is_fit = Turn(*actor_.remote(), *program, cell, language_).run();
  if (is_fit.value_or(false)) {
    program->discard_output();
  } else {
    reset();
  }
  if (!is_fit.ok()) return is_fit.error();
  return {};
}

void Interpreter::reset() {
  const std::lock_guard lock(mutex_);
  if (program_) actor_.remote()->signal(*program_->child, SIGKILL);
  program_.reset();
}

Answer<std::shared_ptr<Interpreter::Program>> Interpreter::provide_program() {
  const std::lock_guard lock(mutex_);
  if (program_ && !await(program_->child->ended(), after({}))) return program_;

  auto program = std::make_shared<Program>(TRY(Bell::create()));
  auto& [bell, discarder, child, outputs, requests, replies, cells] = *program;
  for (Pipe* pipe : {outputs.data(), &outputs[1], &requests, &replies}) *pipe = TRY(Pipe::create());
  const std::array far_ends{std::move(outputs[0].writer), std::move(outputs[1].writer),
                            std::move(requests.reader), std::move(replies.writer)};
  sandbox::Stdio stdio{.streams = {{}}};
  for (const UniqueFd& end : far_ends)
    stdio.streams.push_back({control::Stream::Kind::kHostPipe, end.get()});
  child =
      TRY(actor_.remote()->spawn(actor_.command(arguments_for(language_), {}, directory_), stdio));
  program_ = program;
  return program;
}

}  // namespace cordon::guest
