#include "tools/cordon/serve/fleet/state.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/core.h>

#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "tools/cordon/digest/digest.h"
#include "tools/cordon/layer/files.h"
#include "tools/cordon/text/text.h"

namespace cordon::serve {

using layer::checked;

constexpr size_t kIdSize = 12;
constexpr const char* kReserveName = "reserve";

Outcome<UniqueFd> open_state(const std::string& state, const std::string& part) {
  std::error_code error;
  std::filesystem::create_directories(parent_path(state), error);
  const std::string path = join_path(state, part);
  UniqueFd directory;
  for (const std::string& step : {state, path}) {
    if (mkdir(step.c_str(), S_IRWXU) != 0 && errno != EEXIST)
      return failure("cannot make " + step, Errno::last());
    directory.reset(open(step.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory.valid()) return failure("cannot open " + step, Errno::last());
    const struct stat status = TRY(host::status(directory.get()).context(step));
    if (status.st_uid != geteuid())
      return Failure{step + " belongs to another user; run this as that user"};
    if ((status.st_mode & S_IWOTH) != 0)
      return Failure{"anyone may write to " + step + "; name another directory with --state"};
  }
  return directory;
}

Outcome<std::optional<oci::Field>> read_state_file(int directory, const std::string& name,
                                                   const std::string& path) {
  Result<UniqueFd> file = layer::open_regular(directory, name);
  if (file.failed_with(ENOENT)) return std::nullopt;
  oci::Field document =
      TRY(oci::Field::read(TRY(std::move(file).context("cannot read " + path)).get(), path));
  if (document["format"].natural() != kStateFormat) {
    return Failure{fmt::format("{} is not of format {}; a later release may have written it", path,
                               kStateFormat)};
  }
  return document;
}

Result<void> write_state_file(int directory, const std::string& name, oci::Json document,
                              bool replaces) {
  const std::string draft = fmt::format(".draft-{}", gettid());
  const UniqueFd file = TRY(layer::create_file(directory, draft));
  const Defer clear([&] { unlinkat(directory, draft.c_str(), 0); });
  TRY(layer::write_all(file.get(),
                       text_bytes(document.set("format", oci::Json::number(kStateFormat)).page())));
  TRY(host::sync(file.get()));
  TRY(checked(replaces ? renameat(directory, draft.c_str(), directory, name.c_str())
                       : linkat(directory, draft.c_str(), directory, name.c_str(), 0)));
  return host::sync(directory);
}

std::string make_sandbox_id() { return make_secret(kIdSize); }

bool is_sandbox_id(std::string_view text) {
  return text.size() == 2 * kIdSize &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Result<void> make_sandbox_directory(const std::string& path) {
  TRY(checked(mkdir(path.c_str(), S_IRWXU)));
  const UniqueFd reserve = TRY(layer::create_file(TRY(layer::locate(path)).get(), kReserveName));
  TRY(layer::write_all(reserve.get(), text_bytes(std::string(16 * kKiB, ' '))));
  return checked(mkdir(trees_of(path).c_str(), S_IRWXU));
}

Result<void> write_record(const std::string& path, const oci::Json& record) {
  const UniqueFd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return Errno::last();
  const auto write = [&] {
    return write_state_file(directory.get(), kRecordName, record, /*replaces=*/true);
  };
  if (write().ok()) return {};
  unlinkat(directory.get(), kReserveName, 0);
  return write();
}

// If this is cut short, the next server finds no record, and finishes it.
Result<void> remove_sandbox_directory(const std::string& path) {
  unlink(join_path(path, kRecordName).c_str());
  const std::string parent = parent_path(path);
  return layer::remove_tree(TRY(layer::locate(parent)).get(), relative_path(path, parent));
}

}  // namespace cordon::serve
