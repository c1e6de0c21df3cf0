// The commands that only look.
#include <poll.h>

#include <fmt/core.h>

#include "platform/base/log.h"
#include "tools/cordon/oci/runtime/context.h"

namespace cordon::oci {
namespace {

using Row = std::vector<std::string>;

std::string table_of(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  widths.back() = 0;
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text += fmt::format("{:{}}{}", row[column], widths[column],
                          column + 1 < row.size() ? "   " : "\n");
    }
  }
  return text;
}

Json event(const char* type, const Entry& entry) {
  return Json::object().set("type", type).set("id", entry.id());
}

Json statistics_of(const Cgroup& cgroup) {
  Json data = Json::object();
  for (const auto& [keys, value] : cgroup_statistics(cgroup))
    data.set_within(keys, Json::number(value));
  return data;
}

}  // namespace

Outcome<int> run(Context& context, const State& /*command*/) {
  return print(TRY(context.entry()).state().page());
}

Outcome<int> run(Context& context, const List& command) {
  std::vector<Failure> unreadable;
  const std::vector<Entry> entries = TRY(context.registry()).entries(&unreadable);
  for (const Failure& failure : unreadable) log_line(failure.message);
  std::string ids;
  Json states = Json::array();
  std::vector<Row> rows{{"ID", "PID", "STATUS", "BUNDLE", "CREATED", "ISOLATION"}};
  for (const Entry& entry : entries) {
    const Record& record = entry.record();
    ids += entry.id() + "\n";
    states.push(entry.state());
    rows.push_back({entry.id(), std::to_string(entry.pid()), std::string(name_of(entry.status())),
                    record.bundle.empty() ? "-" : printable(record.bundle),
                    printable(record.created), std::string(sandbox::name_of(record.isolation))});
  }
  return print(command.quiet ? ids : command.as_json ? states.line() : table_of(rows));
}

Outcome<int> run(Context& context, const Ps& command) {
  const Entry entry = TRY(context.entry());
  const pid_t pid = entry.pid();
  // Engines take these for the host's.
  if (command.as_json) return print(pid > 0 ? fmt::format("[{}]\n", pid) : "[]\n");
  if (pid == 0) return Failure{call::kNotRunning};
  TRY(context.defer_to_launcher(entry));
  const auto answer = TRY(TRY(context.call(entry)).ask<control::Event>(entry.id(), call::List{}));
  std::vector<Row> rows{{"UID", "PID", "PPID", "CMD"}};
  for (const control::Processes::Entry& process : std::get<control::Processes>(answer).entries) {
    rows.push_back({std::to_string(process.uid), std::to_string(process.pid),
                    std::to_string(process.parent), printable(process.name)});
  }
  return print(table_of(rows));
}

Outcome<int> run(Context& context, const Events& command) {
  const Entry entry = TRY(context.entry());
  const Cgroup& cgroup = entry.record().cgroup;
  const UniqueFd process = entry.process();
  if (!process.valid()) return Failure{call::kNotRunning};
  if (cgroup.directories.empty())
    return Failure{"the container has no cgroup, from which its figures would come"};
  pollfd end{.fd = process.get(), .events = POLLIN};
  const timespec interval{command.interval.in_seconds(), command.interval.subsecond_nanoseconds()};
  for (uint64_t told = count_memory_kills(cgroup); end.revents == 0;) {
    TRY(print(event("stats", entry).set("data", statistics_of(cgroup)).line()));
    if (command.once) break;
    ppoll(&end, 1, &interval, nullptr);
    for (const uint64_t kills = count_memory_kills(cgroup); told < kills; ++told)
      TRY(print(event("oom", entry).line()));
  }
  return 0;
}

}  // namespace cordon::oci
