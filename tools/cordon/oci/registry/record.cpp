#include "tools/cordon/oci/registry/record.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "tools/cordon/text/timestamps.h"

namespace cordon::oci {
namespace {

constexpr auto kStatusNames =
    std::to_array<std::string_view>({"creating", "created", "running", "paused", "stopped"});

Json write_annotations(const Annotations& annotations) {
  Json object = Json::object();
  for (const auto& [name, value] : annotations) object.append(name, value);
  return object;
}

Json write_cgroup(const Cgroup& cgroup) {
  Json directories = Json::array();
  for (const auto& [controllers, path] : cgroup.directories) {
    directories.push(Json::object().set("controllers", controllers).set("path", path));
  }
  return Json::object()
      .set("directories", directories)
      .set("unit", cgroup.unit)
      .set("isUserUnit", Json::truth(cgroup.is_user_unit));
}

Cgroup read_cgroup(const Field& field) {
  Cgroup cgroup{.unit = field["unit"].text(), .is_user_unit = field["isUserUnit"].flag()};
  for (const Field& directory : field["directories"].items()) {
    cgroup.directories.push_back({directory["controllers"].text(), directory["path"].text()});
  }
  return cgroup;
}

}  // namespace

std::string_view name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

std::string timestamp() { return format_time(time_of_day(), 9); }

Outcome<Record> Record::read(const Field& document) {
  if (document["version"].natural() != kVersion)
    document["version"].refuse("this release cannot read it");
  const auto* status = std::ranges::find(kStatusNames, document["status"].text());
  if (status == kStatusNames.end()) document["status"].refuse("there is no such status");
  const auto isolation = sandbox::parse_isolation(document["isolation"].text());
  if (!isolation.ok()) document["isolation"].refuse(isolation.error().message);
  Record record{.id = document["id"].text(),
                .status = static_cast<Status>(status - kStatusNames.begin()),
                .bundle = document["bundle"].text(),
                .rootfs = document["rootfs"].text(),
                .created = document["created"].text(),
                .isolation = isolation.value_or({}),
                .sandbox = document["sandbox"].text(),
                .is_transient = document["isTransient"].flag(),
                .cgroup = read_cgroup(document["cgroup"]),
                .hooks = Hooks::read(document["hooks"])};
  for (const auto& [name, value] : document["annotations"].members())
    record.annotations[name] = value.text();
  TRY(document.verdict());
  return record;
}

Json Record::write() const {
  return Json::object()
      .set("version", Json::number(kVersion))
      .set("id", id)
      .set("status", name_of(status))
      .set("bundle", bundle)
      .set("rootfs", rootfs)
      .set("created", created)
      .set("annotations", write_annotations(annotations))
      .set("isolation", sandbox::name_of(isolation))
      .set("sandbox", sandbox)
      .set("isTransient", Json::truth(is_transient))
      .set("cgroup", write_cgroup(cgroup))
      .set("hooks", hooks.later_ones());
}

Json describe(const Record& record, Status status, pid_t pid) {
  Json state = Json::object()
                   .set("ociVersion", kSpecVersion)
                   .set("id", record.id)
                   .set("pid", Json::number(static_cast<uint64_t>(pid)))
                   .set("status", name_of(status))
                   .set("bundle", record.bundle)
                   .set("rootfs", record.rootfs)
                   .set("created", record.created);
  if (!record.annotations.empty()) state.set("annotations", write_annotations(record.annotations));
  // A registry is its user's alone, and a static binary cannot ask for other users' names.
  return state.set("owner", geteuid() == 0 ? "root" : fmt::format("#{}", geteuid()))
      .set("isolation", sandbox::name_of(record.isolation))
      .set("sandbox", record.sandbox);
}

}  // namespace cordon::oci
