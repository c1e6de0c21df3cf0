#include "tools/cordon/cli/audit_records.h"

#include "platform/base/ascii.h"

namespace cordon::cli {
namespace {

// `words` has one for each value. The ledger has checked that `value` is one.
template <class Enum>
std::string_view word_for(Enum value, std::string_view words) {
  return split(words, ' ').at(static_cast<size_t>(value));
}

JsonObject& add_address(JsonObject& object, const net::TransportAddress& address) {
  if (!address.ip.is_any()) object.text("address", address.ip.text());
  return address.port == 0 ? object : object.number("port", address.port);
}

JsonObject flow(net::Protocol protocol, const net::TransportAddress& peer,
                const std::string& name) {
  JsonObject object;
  object.text("protocol", word_for(protocol, "tcp udp ping")).text_if_any("name", name);
  return add_address(object, peer);
}

}  // namespace

AuditRecord record_of(const control::Notice& notice) {
  using enum control::Notice::Kind;
  AuditRecord record{"sentry", "limit"};
  switch (notice.kind) {
    case kExecuted:
      record.event = "exec";
      record.details.number("pid", notice.pid).text("path", notice.subject);
      record.details.texts("arguments", notice.arguments);
      if (notice.is_cut) record.details.raw("truncated", "true");
      break;
    case kUnsupported:
      record.event = "unsupported";
      record.details.text("syscall", notice.subject).text("program", notice.program);
      break;
    case kKilledForMemory:
      record.reason = "memory";
      record.details.number("pid", notice.pid).text("program", notice.program);
      break;
    case kOutOfTasks: record.reason = "pids"; break;
    case kOutOfDisk: record.reason = "disk"; break;
    case kOutOfHeap: record.reason = "kernel-memory"; break;
    case kOutOfFiles: record.reason = "files"; break;
  }
  return record;
}

AuditRecord record_of(const control::OutsideWanted& wanted) {
  AuditRecord record{"sentry", "refusal", "no-network"};
  add_address(record.details, wanted.destination);
  return record;
}

AuditRecord record_of(const gofer::Notice& notice) {
  AuditRecord record{"gofer", "write"};
  if (notice.kind != gofer::Notice::Kind::kDone) {
    record = {"gofer", "refusal", word_for(notice.kind, "- hidden protected git-file")};
  }
  record.details.text(
      "operation", notice.operation
                       ? word_for(*notice.operation, "write create remove rename link attributes")
                       : "lookup");
  record.details.text("path", notice.path).text_if_any("destination", notice.destination);
  return record;
}

AuditRecord record_of(const gateway::Connection& connection) {
  AuditRecord record{
      "gateway", "connect", {}, flow(connection.protocol, connection.peer, connection.name)};
  if (connection.published_port == 0) return record;
  record.event = "accept";
  record.details.number("published_port", connection.published_port);
  return record;
}

AuditRecord record_of(const gateway::Refusal& refusal) {
  return {
      "gateway", "refusal",
      word_for(refusal.reason,
               "name port address private link-local other-site unchecked-site unusable"),
      flow(refusal.protocol, refusal.destination, refusal.name).text_if_any("site", refusal.site)};
}

AuditRecord record_of_answer(AuditRecord question, gateway::Answer answer) {
  question.role = "launcher";
  question.event = "answer";
  question.details.text("answer", word_for(answer, "no once always"));
  return question;
}

}  // namespace cordon::cli
