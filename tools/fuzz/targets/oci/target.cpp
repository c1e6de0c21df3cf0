// The JSON that the OCI runtime reads: from an engine, which passes on much of what an image or a
// pod says, and from its own state directory, where a file may be damaged.
//
// An input is one document. With an `ociVersion` or a `process` it is a config.json. Any other is
// read as the resources of `update`, as the process.json of `exec`, and as a container's record.
// The bundle is in a scratch directory, and the cgroups are made up. Without root, a source outside
// that directory may be looked up, but is never opened. Checked:
//   - A refusal has a message, which names the document or the field.
//   - What is accepted is fit for the sentry, and arrives there as it was sent.
//   - A mount that is to be read-only is so. Links in the image lead no mount point out of it.
//   - A limit goes to a cgroup's own files, and comes back from there as systemd's property. A
//     cgroup's path stays in its hierarchy.
//   - A record is read back as it was written, also one that is made from a configuration.

#include <climits>
#include <set>

#include "tools/cordon/oci/config/mount_points.h"
#include "tools/cordon/oci/registry/record.h"
#include "tools/cordon/text/text.h"
#include "tools/fuzz/common/scratch/confinement.h"
#include "tools/fuzz/common/scratch/files.h"
#include "tools/fuzz/targets/oci/cgroups.h"

namespace cordon::fuzz {
namespace {

using namespace oci;

constexpr const char* kName = "input.json";

template <class T>
bool is_accepted(const Outcome<T>& outcome, std::string_view name = kName) {
  if (outcome.ok()) return true;
  const std::string& message = outcome.error().message;
  CHECK(message.starts_with(name) && message.size() > name.size() + 2 && !message.ends_with(": "));
  return false;
}

template <class T>
void check_wire(const T& value) {
  const std::vector<std::byte> bytes = wire::encode(value);
  CHECK(wire::encode(wire::decode<T>(bytes).take()) == bytes);
}

bool is_absolute(const std::string& path) {
  return path.starts_with('/') && path.find('\0') == std::string::npos;
}

void check_process(const control::Command& command) {
  CHECK(!command.arguments.empty() && is_absolute(command.directory));
  CHECK(command.uid != UINT32_MAX && command.gid != UINT32_MAX && command.umask <= 0777);
  for (const std::string& argument : command.arguments) CHECK(argument.find('\0') == argument.npos);
  std::set<std::string> names;
  for (const std::string& variable : command.environment) {
    const size_t equals = variable.find('=');
    CHECK(equals != 0 && equals != variable.npos &&
          names.insert(variable.substr(0, equals)).second);
  }
  constexpr uint32_t kResources = 16;
  for (const auto& [resource, soft, hard] : command.limits)
    CHECK(resource < kResources && soft <= hard);
  check_wire(command);
}

void check_record(const Record& record) {
  const std::string text = record.write().page();
  const Record again = Record::read(Field::parse(text, kName).take()).take();
  CHECK(again.write().page() == text);
  CHECK(again.annotations == record.annotations && again.bundle == record.bundle);
  CHECK(again.hooks.poststop.size() == record.hooks.poststop.size());

  const std::string state = describe(record, record.status, 1).line();
  CHECK(std::ranges::all_of(trim(state, "\n"), [](char c) { return c >= ' ' && c <= '~'; }));
  CHECK(Field::parse(state, kName).take()["id"].text() == record.id);
}

void check_mounts(const Field& document, const sandbox::Container& container) {
  CHECK(container.mounts.at(0).path == "/" && container.host_name.size() <= HOST_NAME_MAX);
  std::multiset<std::string> read_only;
  for (const control::Mount& mount : container.mounts) {
    CHECK(is_absolute(mount.path));
    const auto* tree = std::get_if<control::HostTree>(&mount.source);
    if (tree != nullptr) CHECK(is_absolute(container.exports.at(tree->export_index).path));
    if (tree != nullptr ? tree->sharing == control::Sharing::kReadOnly
                        : mount.read_only || std::holds_alternative<control::Bind>(mount.source)) {
      read_only.insert(mount.path);
    }
    if (std::holds_alternative<control::Setting>(mount.source))
      CHECK(normal_path(mount.path).starts_with("/proc/sys/"));
  }
  CHECK(read_only.contains("/") || !document["root"]["readonly"].flag());
  for (const Field& mount : document["mounts"].items()) {
    const std::vector<std::string> options = mount["options"].texts();
    const std::string path = normal_path("/" + mount["destination"].text());
    // The sentry's own devices are there already.
    if (!options.empty() && options.back() == "ro" && parent_path(path) != "/dev")
      CHECK(read_only.contains(path));
  }
  check_wire(container);
}

void plant_bundle(int top, std::string_view text) {
  CHECK(plant(top, {"bundle", "config.json"}, S_IFREG | 0644, std::string(text)));
  CHECK(plant(top, {"bundle", "rootfs"}, S_IFDIR | 0755));
  CHECK(plant(top, {"bundle", "volume", "fifo"}, S_IFIFO | 0644));
}

void check_mount_points(const Scratch& scratch, const Config& config) {
  const std::string bundle = scratch.path + "/bundle/";
  for (const sandbox::HostPath& tree : config.files.container.exports) {
    const std::string path = normal_path(tree.path);
    if (path != bundle + "rootfs" && path != bundle + "volume" && path != bundle + "config.json")
      return;
  }
  const int top = scratch.directory;
  CHECK(plant(top, {"outside"}, S_IFDIR | 0755));
  CHECK(plant(top, {"bundle", "rootfs", "etc", "file"}, S_IFREG | 0644));
  for (const auto& [name, target] : {std::pair<std::string, std::string>{"top", "/"},
                                     {"absolute", scratch.path + "/outside"},
                                     {"relative", "../../outside"},
                                     {"loop", "loop"}}) {
    CHECK(plant(top, {"bundle", "rootfs", name}, S_IFLNK, target));
  }
  is_accepted(make_mount_points(config.files, config.process.command.directory), "cannot ");
  CHECK(list_directory(top).size() == 2 && take_snapshot(top, "outside").empty());
  CHECK(list_directory(provide_parent(top, {"bundle", "rootfs"}).get()).size() == 3);
}

void check_config(const Scratch& scratch, std::string_view text, const Field& document) {
  plant_bundle(scratch.directory, text);
  const std::string bundle = scratch.path + "/bundle";
  const Outcome<Config> config = Config::read(bundle);
  if (!is_accepted(config, bundle + "/config.json")) return;
  check_process(config->process.command);
  is_accepted(check_user(config->process.command), "process.user");
  check_mounts(document, config->files.container);
  check_resources(config->resources);
  is_accepted(check_guest_limits(config->resources, config->annotations, "pod"), "linux.resources");
  CHECK(config->pod.allowance.configuration().task_limit > 0);
  check_cgroup_path(config->cgroup_path);
  check_record({.id = "id",
                .bundle = bundle,
                .created = "now",
                .annotations = config->annotations,
                .isolation = config->isolation.value_or(sandbox::Isolation::kSeccomp),
                .hooks = config->hooks});
  check_mount_points(scratch, *config);
}

void read_each_way(const Scratch& scratch, std::string_view text) {
  // A refusal spoils a document, so each reader has its own.
  const auto parse = [&] { return Field::parse(text, kName); };
  const Outcome<Field> document = parse();
  if (!is_accepted(document)) return;
  const auto has = [&](const char* key) { return (*document)[key].exists(); };
  if (has("ociVersion") || has("process")) return check_config(scratch, text, *document);

  const Resources resources = read_resources(*document);
  if (is_accepted(document->verdict())) check_resources(resources);

  const Field process = parse().take();
  const control::Command command = read_process(process).command;
  if (is_accepted(process.verdict())) check_process(command);

  const Outcome<Record> record = Record::read(parse().take());
  if (is_accepted(record)) check_record(*record);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run_confined(0, [&](const Scratch& scratch) {
    read_each_way(scratch, {reinterpret_cast<const char*>(data), size});
  });
  return 0;
}

}  // namespace cordon::fuzz
