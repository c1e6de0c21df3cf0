#include "netstack/gateway/server/reporter.h"

namespace cordon::gateway::server {
namespace {

// No name is longer. With this, all the reports together fit in the channel's buffer.
constexpr size_t kMaxQuoted = 255;

}  // namespace

void Reporter::refuse(Refusal refusal) {
  refusal.name = refusal.name.substr(0, kMaxQuoted);
  refusal.site = refusal.site.substr(0, kMaxQuoted);
  record(Denial{refusal});
  // One option cures a name for all its addresses, and for every protocol.
  Refusal gist = refusal;
  gist.protocol = {};
  if (!gist.name.empty()) gist.destination.ip = {};
  send(refusal, gist);
}

void Reporter::trouble(std::string text) {
  const Report report = Trouble{std::move(text)};
  send(report, report);
}

void Reporter::record(const Report& flow) const {
  // If the launcher has gone, the sandbox is about to.
  if (tells_of_flows_) ignore(launcher_.send(wire::encode(flow)));
}

void Reporter::send(const Report& report, const Report& gist) {
  if (said_.size() == kMaxReports || !said_.insert(wire::encode(gist)).second) return;
  const Report last = Trouble{"further refusals and network troubles are not shown"};
  // A launcher that does not read loses the report. The guest has its error all the same.
  ignore(launcher_.send(wire::encode(said_.size() == kMaxReports ? last : report)));
}

}  // namespace cordon::gateway::server
