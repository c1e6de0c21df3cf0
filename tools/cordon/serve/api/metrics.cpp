#include "tools/cordon/serve/api/metrics.h"

#include <algorithm>

#include "tools/cordon/text/text.h"

namespace cordon::serve {
namespace {

// Each value comes with its labels.
std::string family(std::string_view name, std::string_view help,
                   const std::vector<std::pair<std::string, uint64_t>>& values) {
  std::string text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                                 name.ends_with("_total") ? "counter" : "gauge");
  for (const auto& [labels, value] : values) text += fmt::format("{}{} {}\n", name, labels, value);
  return text;
}

}  // namespace

std::string Metrics::text(const Fleet& fleet) const {
  const auto leases = fleet.all();
  const auto paused = static_cast<uint64_t>(
      std::ranges::count_if(leases, [](const auto& lease) { return lease->record()->is_paused; }));
  std::vector<std::pair<std::string, uint64_t>> replies;
  for (size_t status = 100; status < replies_.size(); ++status) {
    // A family with no sample would look like a fault.
    if (const uint64_t count = replies_[status]; count != 0 || status == 200)
      replies.emplace_back(fmt::format(R"({{code="{}"}})", status), count);
  }

  const cli::RealHost host;
  const std::string sizes = host.read("/proc/self/statm", kKiB).value_or("0 0");
  const uint64_t pages = parse_number(split(sizes, ' ').at(1)).value_or(0);
  return family(
             "cordon_sandboxes", "Sandboxes, by state.",
             {{R"({state="running"})", leases.size() - paused}, {R"({state="paused"})", paused}}) +
         family("cordon_sandboxes_created_total", "Sandboxes that have been created.",
                {{"", fleet.totals().created}}) +
         family("cordon_sandboxes_crashed_total", "Sandboxes that have ended before their time.",
                {{"", fleet.totals().crashed}}) +
         family("cordon_open_requests", "Requests that are being served.", {{"", open_requests}}) +
         family("cordon_replies_total", "Replies, by status.", replies) +
         family("process_resident_memory_bytes", "The server's own memory, without its sandboxes'.",
                {{"", pages * kPageSize}}) +
         family("process_open_fds", "The server's descriptors.",
                {{"", host.list("/proc/self/fd").value_or({}).size()}});
}

}  // namespace cordon::serve
