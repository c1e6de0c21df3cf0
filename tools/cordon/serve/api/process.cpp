// process.Process: commands and terminals.
#include <algorithm>
#include <csignal>

#include "platform/base/defer.h"
#include "platform/base/encodings.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/serve/api/encoding.h"
#include "tools/cordon/serve/api/routes.h"

namespace cordon::serve {
namespace {

using guest::Process;

Json event(const std::string& kind, const Json& body) {
  return Json::object().set_within({"event", kind}, body);
}

control::WindowSize read_size(const Field& size) {
  return {static_cast<uint16_t>(size["rows"].natural(UINT16_MAX).value_or(0)),
          static_cast<uint16_t>(size["cols"].natural(UINT16_MAX).value_or(0))};
}

// Null unless it is running.
std::shared_ptr<Process> process_of(const Instance::Job& job) {
  std::shared_ptr<Process> process = job.has_started ? job.process.lock() : nullptr;
  return process && !process->has_ended() ? process : nullptr;
}

Answer<std::shared_ptr<Process>> select(const Instance& instance, const Field& request) {
  const auto pid = request["process"]["pid"].integer(0);
  const std::string tag = request["process"]["tag"].text();
  TRY(check(request));
  for (const auto& [id, job] : instance.jobs.all()) {
    std::shared_ptr<Process> process = process_of(*job);
    if (process && (pid ? process->pid() == *pid : !tag.empty() && job->tag == tag)) return process;
  }
  return Problem{Status::kMissing, pid ? fmt::format("no command has the pid {}", *pid)
                                       : fmt::format("no command has the tag '{}'", tag)};
}

Answer<void> send_ending(Stream& stream, Process::Ending ending) {
  const guest::Child::End end = TRY(ending.end);
  if (end.is_with_sandbox) return Problem::gone();
  if (ending.is_overdue)
    return Problem{Status::kTimedOut, "the command was killed at its time-out"};
  Json body = Json::object().set("exitCode", Json::integer(end.signal != 0 ? -1 : end.code));
  body.set("exited", Json::truth(end.signal == 0)).set("status", end.text());
  if (end.signal != 0 || end.code != 0) body.set("error", end.text());
  return stream.send(event("end", body));
}

Answer<void> follow(Stream& stream, Process::Listener& listener) {
  TRY(stream.send(
      event("start", Json::object().set("pid", Json::integer(listener.process()->pid())))));
  const Json keepalive = event("keepalive", Json::object());
  for (;;) {
    TRY(stream.await(listener.has_news(), keepalive));
    const std::optional<Process::News> news = listener.take();
    if (!news) continue;
    const auto* output = std::get_if<Process::Output>(&*news);
    if (output == nullptr) return send_ending(stream, std::get<Process::Ending>(*news));
    using enum Process::Output::Stream;
    const char* name = output->stream == kOut     ? "stdout"
                       : output->stream == kError ? "stderr"
                                                  : "pty";
    TRY(stream.send_text(
        fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})", name, to_base64(output->bytes))));
  }
}

Answer<Process::Options> read_options(const guest::Actor& actor, const Field& request) {
  const Field wanted = request["process"];
  std::vector<std::string> arguments = wanted["args"].texts();
  arguments.insert(arguments.begin(), wanted["cmd"].text());
  const guest::Environment variables = read_pairs(wanted["envs"]);
  Process::Options options{
      .command = actor.command(std::move(arguments), variables, wanted["cwd"].text()),
      .has_input = !request["stdin"].exists() || request["stdin"].flag()};
  if (request["pty"].exists()) options.terminal = read_size(request["pty"]["size"]);
  TRY(check(request));
  TRY(guest::check_variables(variables));
  return options;
}

// A command that is over keeps its place while its children hold its output, unless that is needed.
void make_room(Table<Instance::Job>& jobs) {
  std::map<int32_t, std::pair<std::string, std::shared_ptr<Process>>> over;
  for (const auto& [id, job] : jobs.all()) {
    if (!job->has_started) continue;
    const std::shared_ptr<Process> process = job->process.lock();
    if (!process) ignore(jobs.remove(id));
    if (process && process->has_ended()) over[process->pid()] = {id, process};
  }
  if (!jobs.is_full() || over.empty()) return;
  const auto& [id, process] = over.begin()->second;
  process->close_output();
  ignore(jobs.remove(id));
}

// It takes its place in the table before it starts, so that racing clients cannot pass the limit.
Answer<std::unique_ptr<Process::Listener>> start_job(Instance& instance,
                                                     const Process::Options& options,
                                                     const Field& request) {
  const auto job = std::make_shared<Instance::Job>();
  job->tag = request["tag"].text();
  job->description = request["process"].copy();
  std::unique_lock turn(instance.adding_job);
  make_room(instance.jobs);
  TRY(instance.jobs.add(make_secret(8), job));
  turn.unlock();
  const Defer publish([&] { job->has_started = true; });
  auto listener = TRY(Process::start(instance.remote(), options));
  job->process = listener->process();
  return listener;
}

Answer<void> list(Exchange& exchange, const Instance& instance) {
  std::vector<std::pair<int32_t, std::shared_ptr<const Instance::Job>>> running;
  for (const auto& [id, job] : instance.jobs.all()) {
    if (const auto process = process_of(*job)) running.emplace_back(process->pid(), job);
  }
  std::ranges::sort(running);
  return reply_list(exchange, "processes", running.size(), [&](size_t index) {
    const auto& [pid, job] = running[index];
    Json entry = Json::object().set("pid", Json::integer(pid)).set("config", job->description);
    return job->tag.empty() ? entry : entry.set("tag", job->tag);
  });
}

Answer<void> send_input(Process& process, const Field& request) {
  const Field input = request["input"];
  if (input[process.has_terminal() ? "stdin" : "pty"].exists()) {
    return Problem{Status::kInvalid, process.has_terminal()
                                         ? "the command has a terminal, and no other input"
                                         : "the command has no terminal"};
  }
  const auto bytes = from_base64(input[process.has_terminal() ? "pty" : "stdin"].text());
  if (!bytes) input.refuse("expected base64");
  TRY(check(request));
  return process.send_input(*bytes);
}

Answer<void> send_signal(Process& process, const Field& request) {
  const std::string name = request["signal"].text();
  if (name != "SIGNAL_SIGKILL" && name != "SIGNAL_SIGTERM")
    request["signal"].refuse("expected SIGNAL_SIGKILL or SIGNAL_SIGTERM");
  TRY(check(request));
  process.signal(name == "SIGNAL_SIGKILL" ? SIGKILL : SIGTERM);
  return {};
}

Answer<void> act_on(const Instance& instance, std::string_view method, const Field& request) {
  if (method == "SendInput") return send_input(*TRY(select(instance, request)), request);
  if (method == "SendSignal") return send_signal(*TRY(select(instance, request)), request);
  if (method == "CloseStdin") {
    const auto process = TRY(select(instance, request));
    if (process->has_terminal())
      return Problem{Status::kInvalid, "the command has a terminal; send it Ctrl-D"};
    process->close_input();
    return {};
  }
  if (method != "Update")
    return Problem{Status::kNotOffered, fmt::format("there is no method {}", method)};
  const control::WindowSize size = read_size(request["pty"]["size"]);
  TRY(select(instance, request))->resize(size);
  return {};
}

}  // namespace

Answer<void> serve_process(Exchange& exchange, Instance& instance, std::string_view method) {
  if (method == "Start") {
    return Stream::serve(exchange, [&](const Field& request, Stream& stream) -> Answer<void> {
      Process::Options options =
          TRY(read_options(TRY(find_caller(exchange, instance.remote())), request));
      options.deadline = stream.deadline();
      return follow(stream, *TRY(start_job(instance, options, request)));
    });
  }
  if (method == "Connect") {
    return Stream::serve(exchange, [&](const Field& request, Stream& stream) -> Answer<void> {
      return follow(stream, *TRY(TRY(select(instance, request))->listen()));
    });
  }
  const Field request = TRY(read_json(exchange));
  if (method == "List") return list(exchange, instance);
  TRY(act_on(instance, method, request));
  return reply_json(exchange, Json::object());
}

}  // namespace cordon::serve
