#include "tools/cordon/sandbox/ledger.h"

#include <signal.h>

#include <algorithm>

namespace cordon::sandbox {
namespace {

bool is_errno_or_zero(int32_t code) { return code >= 0 && code <= EHWPOISON; }

// Whoever acts on a change must not be led out of its tree.
bool stays_inside(const std::string& path) {
  return !path.starts_with('/') && path.find('\0') == std::string::npos &&
         ("/" + path + "/").find("/../") == std::string::npos;
}

bool answers(const control::Changes& answer, const control::ListChanges& question) {
  const auto sound_change = [](const control::Change& change) {
    return change.kind <= control::Change::Kind::kRemoved && stays_inside(change.path);
  };
  const auto sound_tree = [&](const control::TreeChanges& tree) {
    return is_errno_or_zero(tree.error) && tree.count <= question.count_limit &&
           tree.listed.size() <= std::min(tree.count, question.list_limit) &&
           std::all_of(tree.listed.begin(), tree.listed.end(), sound_change);
  };
  return answer.container == question.container && answer.trees.size() == question.trees.size() &&
         std::all_of(answer.trees.begin(), answer.trees.end(), sound_tree);
}

void shorten(std::string& text, size_t limit) {
  if (text.size() > limit) text = text.substr(0, limit) + "...";
}

constexpr size_t kLongestName = 255;

// Each of these cuts a report's texts, and says whether its numbers are in range.

bool tidy(gateway::Refusal& refusal) {
  shorten(refusal.name, kLongestName);
  shorten(refusal.site, kLongestName);
  return refusal.reason <= gateway::Refusal::Reason::kUnusable &&
         refusal.protocol <= net::Protocol::kPing;
}

bool tidy(gateway::Trouble& trouble) {
  shorten(trouble.text, kKiB);
  return true;
}

bool tidy(gateway::Question& question) { return tidy(question.refusal); }
bool tidy(gateway::Denial& denial) { return tidy(denial.refusal); }

bool tidy(gateway::Connection& connection) {
  shorten(connection.name, kLongestName);
  return connection.protocol <= net::Protocol::kPing;
}

}  // namespace

control::CommandId Ledger::add_command(bool has_terminal, bool is_held) {
  const control::CommandId id{++last_command_};
  has_terminal_[id] = has_terminal;
  if (is_held) held_.insert(id);
  return id;
}

void Ledger::add_question(const control::ListChanges& request) { questions_.push_back(request); }

bool Ledger::accept(const control::Event& event) {
  return std::visit([this](const auto& body) { return this->check(body); }, event);
}

bool Ledger::check(const control::Refused& event) {
  held_.erase(event.id);
  const bool has_cause = event.error != 0 || !event.preparation.empty();
  return has_cause && is_errno_or_zero(event.error) && has_terminal_.erase(event.id) != 0;
}

// The launcher stops itself with the same signal.
bool Ledger::check(const control::Stopped& event) {
  const int32_t signal = event.signal;
  return is_open(event.id) &&
         (signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU);
}

bool Ledger::check(const control::Continued& event) { return is_open(event.id); }

bool Ledger::check(const control::Exited& event) {
  held_.erase(event.id);
  return event.code >= 0 && event.code <= 255 && event.signal >= 0 && event.signal < NSIG &&
         has_terminal_.erase(event.id) != 0;
}

bool Ledger::check(const control::TerminalWanted& event) {
  return is_open(event.id) && has_terminal_[event.id] &&
         event.use <= control::TerminalWanted::Use::kConfigure;
}

bool Ledger::check(const control::Changes& event) {
  const auto asked = std::find_if(questions_.begin(), questions_.end(),
                                  [&](const auto& question) { return answers(event, question); });
  if (asked == questions_.end()) return false;
  questions_.erase(asked);
  return true;
}

bool Ledger::check(const control::Processes& event) {
  using control::Processes;
  const auto is_sound = [](const Processes::Entry& entry) {
    return entry.pid > 0 && entry.parent >= 0 && entry.name.size() <= Processes::Entry::kMaxName;
  };
  return event.entries.size() <= Processes::kMaxEntries &&
         std::ranges::all_of(event.entries, is_sound) &&
         !censuses_.extract(event.container).empty();
}

bool Ledger::check(const control::OutsideWanted& /*event*/) {
  return !std::exchange(outside_wanted_, true);
}

bool Ledger::check(const control::Notice& event) {
  using control::Notice;
  size_t size = 0;
  for (const std::string& argument : event.arguments) size += argument.size();
  return event.kind <= Notice::Kind::kOutOfFiles && event.pid >= 0 &&
         event.arguments.size() <= Notice::kMaxArguments &&
         std::max({size, event.program.size(), event.subject.size()}) <= Notice::kMaxText;
}

bool ReportLedger::accept(gateway::Report& report) {
  const bool is_counted = std::holds_alternative<gateway::Refusal>(report) ||
                          std::holds_alternative<gateway::Trouble>(report);
  if (is_counted && ++count_ > gateway::kMaxReports) return false;
  return std::visit([](auto& body) { return tidy(body); }, report);
}

bool is_sound(const gofer::Notice& notice) {
  using Kind = gofer::Notice::Kind;
  const bool is_about_a_change = notice.kind != Kind::kHidden;
  const bool may_be_asked = notice.kind == Kind::kProtected || notice.kind == Kind::kGitFile;
  return notice.kind <= Kind::kGitFile && (may_be_asked || !notice.is_question) &&
         (notice.operation ? *notice.operation <= gofer::Operation::kAttributes
                           : !is_about_a_change) &&
         std::max(notice.path.size(), notice.destination.size()) <= gofer::Notice::kMaxPath;
}

}  // namespace cordon::sandbox
