#pragma once

#include "netstack/gateway/sites/site.h"

namespace cordon::gateway::sites {

// Checks a connection for as long as it speaks one protocol.
class Stage {
 public:
  struct Step {
    size_t passed = 0;
    // Takes over, from the first byte that has not passed.
    std::unique_ptr<Stage> next;
  };

  virtual ~Stage() = default;

  // Passes some of the front of `held`, which is not empty. A step that does nothing means "wait",
  // and the next call brings the same bytes, and perhaps more.
  virtual Checked<Step> review(Bytes held, bool ended, const SiteFilter& allows) = 0;
  virtual void observe(Bytes /*from_server*/) {}

  // Whether there is nothing more to check.
  [[nodiscard]] virtual bool is_over() const = 0;
  // Whether it holds bytes until the server answers, and not because they are incomplete.
  [[nodiscard]] virtual bool awaits_server() const { return false; }
};

// Each finds out what the guest speaks, and hands over to one of the others. What it does not know,
// the first refuses and the second passes.
std::unique_ptr<Stage> start_web_opening();
std::unique_ptr<Stage> start_opening();

std::unique_ptr<Stage> start_tls();
// `passed` is as much of the first request's line as has gone to the server already. `is_web` is
// whether the connection is to one of the web's ports.
std::unique_ptr<Stage> start_http(std::string_view passed, bool is_web);

}  // namespace cordon::gateway::sites
