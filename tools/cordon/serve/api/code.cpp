// /execute and /contexts: E2B's code interpreter.
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/serve/api/encoding.h"
#include "tools/cordon/serve/api/routes.h"
#include "tools/cordon/text/text.h"
#include "tools/cordon/text/timestamps.h"

namespace cordon::serve {
namespace {

using guest::Cell;
using guest::Interpreter;

Json line_of(std::string_view type) { return Json::object().set("type", type); }

Json json_for(const Cell::Pulse& /*event*/) { return line_of("keepalive"); }
Json json_for(const Cell::Begun& event) {
  return line_of("number_of_executions").set("execution_count", Json::number(event.number));
}

Json json_for(const Cell::Printed& event) {
  return line_of(event.is_error ? "stderr" : "stdout")
      .set("text", event.text)
      .set("timestamp", Json::integer(time_of_day().in_nanoseconds()));
}

Json json_for(const Cell::Shown& event) {
  Json line = line_of("result").set("is_main_result", Json::truth(event.is_main));
  for (const auto& [format, data] : event.formats) line.set(format, data);
  return event.json ? line.set("json", *event.json) : line;
}

Json json_for(const Cell::Raised& event) {
  return line_of("error")
      .set("name", event.name)
      .set("value", event.value)
      .set("traceback", event.traceback);
}

Json describe(const std::string& id, const Interpreter& context) {
  return Json::object()
      .set("id", id)
      .set("language", name_of(context.language()))
      .set("cwd", context.directory());
}

Answer<std::shared_ptr<Interpreter>> add_context(Instance& instance, const std::string& id,
                                                 guest::Language language,
                                                 const std::string& directory) {
  const guest::Actor actor = TRY(guest::Actor::find(instance.remote()));
  const std::string path = actor.absolute(directory);
  if (!directory.empty() && !actor.describe(path).ok())
    return Problem{Status::kMissing, "there is no directory " + path};
  return instance.contexts.add(id, std::make_shared<Interpreter>(actor, language, path));
}

// Each language's own context has its name for an id.
Answer<std::shared_ptr<Interpreter>> choose_context(Instance& instance, const Field& request) {
  const std::string id = request["context_id"].text();
  const std::string name = request["language"].text();
  if (!id.empty() && !name.empty())
    request["language"].refuse("a context has a language of its own");
  TRY(check(request));
  if (!id.empty()) return instance.contexts.find(id);
  const guest::Language language = TRY(guest::parse_language(name));
  return add_context(instance, std::string(name_of(language)), language, "");
}

Answer<void> execute(Exchange& exchange, Instance& instance) {
  const Field request = TRY(read_json(exchange));
  const auto send = [&](const Json& line) -> Answer<void> {
    if (exchange.status() == 0) {
      exchange.add_header("content-type", "application/x-ndjson");
      TRY(exchange.begin(200));
    }
    return exchange.write(line.line());
  };
  if (!request["code"].exists()) request["code"].refuse("it is required");
  const Cell cell{
      .code = request["code"].text(),
      .variables = read_pairs(request["env_vars"]),
      .hear =
          [&](const Cell::Event& event) {
            return send(std::visit([](const auto& news) { return json_for(news); }, event));
          },
      .abandoned = exchange.abandoned(),
      .hold = exchange.holder()};
  const Answer<void> end = TRY(choose_context(instance, request))->run(cell);
  // The SDKs would not show the reason for a 400, such as that the image has no Python.
  if (!end.ok() && exchange.status() == 0 && end.error().status != Status::kInvalid)
    return end.error();
  if (!end.ok()) TRY(send(json_for(Cell::Raised{"CannotRun", end.error().message})));
  TRY(send(line_of("end_of_execution")));
  return exchange.finish();
}

Answer<void> create_context(Exchange& exchange, Instance& instance) {
  const Field request = TRY(read_json(exchange));
  const guest::Language language = TRY(guest::parse_language(request["language"].text()));
  const std::string directory = request["cwd"].text();
  TRY(check(request));
  const std::string id = make_secret(12);
  return reply_json(exchange, describe(id, *TRY(add_context(instance, id, language, directory))));
}

}  // namespace

Answer<void> serve_code(Exchange& exchange, Instance& instance) {
  const std::string& method = exchange.head().method;
  const std::vector<std::string_view> path = split(trim(exchange.path(), "/"), '/');
  if (method == "POST" && exchange.path() == "/execute") return execute(exchange, instance);
  if (path[0] != "contexts") return no_such_route(exchange);
  if (method == "POST" && path.size() == 1) return create_context(exchange, instance);
  if (method == "GET" && path.size() == 1) {
    Json contexts = Json::array();
    for (const auto& [id, context] : instance.contexts.all()) contexts.push(describe(id, *context));
    return reply_json(exchange, contexts);
  }
  const bool removes = method == "DELETE" && path.size() == 2;
  if (!removes && (method != "POST" || path.size() != 3 || path[2] != "restart"))
    return no_such_route(exchange);
  const std::string id(path[1]);
  TRY(removes ? instance.contexts.remove(id) : instance.contexts.find(id))->reset();
  return reply_json(exchange, Json::object());
}

}  // namespace cordon::serve
