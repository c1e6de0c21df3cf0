#include "netstack/gateway/sites/site_check.h"

#include "netstack/gateway/sites/stage.h"

namespace cordon::gateway {

struct SiteCheck::State {
  SiteFilter allows;
  std::unique_ptr<sites::Stage> stage;
  std::optional<std::string> refused;
};

SiteCheck::SiteCheck(uint16_t port, SiteFilter allows) : state_(std::make_unique<State>()) {
  state_->allows = std::move(allows);
  state_->stage = sites::is_web_port(port) ? sites::start_web_opening() : sites::start_opening();
}
SiteCheck::SiteCheck(SiteCheck&&) noexcept = default;
SiteCheck& SiteCheck::operator=(SiteCheck&&) noexcept = default;
SiteCheck::~SiteCheck() = default;

SiteCheck::Verdict SiteCheck::review(Bytes held, bool ended) {
  auto& [allows, stage, refused] = *state_;
  size_t passed = 0;
  while (!refused && passed < held.size()) {
    if (stage->is_over()) return {held.size()};
    // A stage sees no more than this, so the limit does not depend on how the bytes arrive.
    const Bytes rest = held.subspan(passed, std::min(held.size() - passed, kMaxHeld));
    const bool is_last = ended && passed + rest.size() == held.size();
    auto step = stage->review(rest, is_last, allows);
    if (!step.ok()) {
      refused = step.error().site;
    } else if (step->passed != 0 || step->next) {
      passed += step->passed;
      if (step->next) stage = std::move(step->next);
    } else if (!stage->awaits_server() && (is_last || rest.size() == kMaxHeld)) {
      refused = "";
    } else {
      break;
    }
  }
  return {passed, refused};
}

void SiteCheck::observe(Bytes from_server) {
  if (!state_->stage->is_over()) state_->stage->observe(from_server);
}

bool SiteCheck::is_over() const { return !state_->refused && state_->stage->is_over(); }

}  // namespace cordon::gateway
