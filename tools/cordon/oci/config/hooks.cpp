#include "tools/cordon/oci/config/hooks.h"

namespace cordon::oci {
namespace {

std::vector<Hook> read_list(const Field& list) {
  std::vector<Hook> hooks;
  for (const Field& item : list.items()) {
    Hook hook{item["path"].text(), item["args"].texts(), item["env"].texts(),
              item["timeout"].natural(INT32_MAX)};
    if (!hook.path.starts_with('/')) item["path"].refuse("expected an absolute path");
    if (hook.seconds == 0) item["timeout"].refuse("it must be over 0");
    if (hook.arguments.empty()) hook.arguments = {hook.path};
    hooks.push_back(std::move(hook));
  }
  return hooks;
}

Json write_list(const std::vector<Hook>& hooks) {
  Json list = Json::array();
  for (const Hook& hook : hooks) {
    Json item = Json::object()
                    .set("path", hook.path)
                    .set("args", hook.arguments)
                    .set("env", hook.environment);
    if (hook.seconds) item.set("timeout", Json::number(*hook.seconds));
    list.push(item);
  }
  return list;
}

}  // namespace

Hooks Hooks::read(const Field& hooks) {
  return {read_list(hooks["prestart"]),        read_list(hooks["createRuntime"]),
          read_list(hooks["createContainer"]), read_list(hooks["startContainer"]),
          read_list(hooks["poststart"]),       read_list(hooks["poststop"])};
}

Json Hooks::later_ones() const {
  return Json::object()
      .set("startContainer", write_list(start_container))
      .set("poststart", write_list(poststart))
      .set("poststop", write_list(poststop));
}

}  // namespace cordon::oci
