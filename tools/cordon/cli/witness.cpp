#include "tools/cordon/cli/witness.h"

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/cli/audit_records.h"
#include "tools/cordon/cli/network_advice.h"
#include "tools/cordon/cli/prompt.h"

namespace cordon::cli {

using gateway::Answer;

void Witness::note(const sandbox::Event& event) {
  if (const auto* line = std::get_if<control::LogLine>(&event)) {
    log_line(line->text);
  } else if (const auto* notice = std::get_if<control::Notice>(&event)) {
    audit_.add(record_of(*notice));
    summary_.note(*notice);
  } else if (const auto* wanted = std::get_if<control::OutsideWanted>(&event)) {
    audit_.add(record_of(*wanted));
    network_.note(*wanted);
  } else if (const auto* of_file = std::get_if<gofer::Notice>(&event)) {
    hear(*of_file);
  } else if (const auto* report = std::get_if<gateway::Report>(&event)) {
    hear(*report);
  }
}

void Witness::hear(const gofer::Notice& notice) {
  if (!notice.is_question) {
    audit_.add(record_of(notice));
    return summary_.note(notice);
  }
  const std::string question =
      fmt::format("allow {}, which {}?", describe_attempt(notice, caller_),
                  notice.kind == gofer::Notice::Kind::kGitFile ? "git obeys" : "is protected");
  // A path that has been cut could be any that starts so.
  const bool is_whole = notice.path.size() < gofer::Notice::kMaxPath;
  sandbox_.answer_gofer(is_whole &&
                        decide(notice.path, question, record_of(notice)) != Answer::kNo);
}

void Witness::hear(const gateway::Report& report) {
  if (const auto* refusal = std::get_if<gateway::Refusal>(&report)) {
    network_.tell(explain(*refusal));
    summary_.note(*refusal);
  } else if (const auto* trouble = std::get_if<gateway::Trouble>(&report)) {
    network_.tell(trouble->text);
  } else if (const auto* denial = std::get_if<gateway::Denial>(&report)) {
    audit_.add(record_of(denial->refusal));
  } else if (const auto* connection = std::get_if<gateway::Connection>(&report)) {
    audit_.add(record_of(*connection));
  } else if (const auto* asked = std::get_if<gateway::Question>(&report)) {
    const std::string question = question_about(asked->refusal);
    sandbox_.ways_out().answer_gateway(decide(question, question, record_of(asked->refusal)));
  }
}

Answer Witness::decide(const std::string& subject, const std::string& question,
                       const AuditRecord& record) {
  if (const auto known = settled_.find(subject); known != settled_.end()) return known->second;
  if (!may_ask_) return Answer::kNo;

  sandbox_.hold(true);
  if (terminal_ != nullptr) {
    terminal_->flush();
    terminal_->release();
  }
  const Outcome<Answer> answer =
      ask_user(question, [&] { return sandbox_.overrun() == sandbox::Overrun::kNone; });
  sandbox_.hold(false);

  if (!answer.ok()) {
    if (!std::exchange(has_told_why_not_, true))
      log_line("--ask cannot ask, for " + answer.error().message + "; the answer is no");
    return Answer::kNo;
  }
  audit_.add(record_of_answer(record, *answer));
  if (*answer != Answer::kOnce) settled_.emplace(subject, *answer);
  return *answer;
}

}  // namespace cordon::cli
