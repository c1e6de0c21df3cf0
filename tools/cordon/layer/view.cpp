#include "tools/cordon/layer/view.h"

#include <fcntl.h>

#include <fmt/core.h>

namespace cordon::layer {
namespace {

// What the overlay calls a lower layer that is one regular file.
constexpr const char* kOnlyFile = "file";

template <class T>
bool is_missing(const Result<T>& found) {
  return found.failed_with(ENOENT) || found.failed_with(ENOTDIR) || found.failed_with(ELOOP);
}

Result<Status> status_beneath(int top, const std::string& path) {
  const UniqueFd file = TRY(open_beneath(top, path.empty() ? "." : path, O_PATH));
  return status_at(file.get());
}

File file_for(const Status& status) {
  return {status.mode, status.size, status.modified, status.link_target};
}

File lower_file(const Status& status, const std::string& path) {
  File file = file_for(status);
  file.lower = path;
  return file;
}

}  // namespace

std::string upper_path(const std::string& directory, const std::string& name) {
  const std::string path = child_path(directory, name);
  return name == overlay::kReserved ? child_path(path, overlay::kEscaped) : path;
}

std::string record_path(const std::string& directory) {
  return child_path(child_path(directory, overlay::kReserved), overlay::kRecord);
}

std::string stub_file_path(const std::string& name) {
  return child_path(child_path(overlay::kReserved, overlay::kFiles), name);
}

Result<overlay::Record> read_record(int upper, const std::string& path) {
  if (TRY(status_beneath(upper, path)).type() != S_IFREG) return overlay::kDamaged;
  const UniqueFd file = TRY(open_regular(upper, path));
  const std::string bytes = TRY(read_all(file.get(), overlay::kMaxRecordSize));
  return overlay::Record::decode(text_bytes(bytes));
}

Outcome<std::optional<View>> View::open(const Layer& layer, size_t index) {
  auto upper = layer.open_tree(index);
  if (upper.failed_with(ENOENT)) return std::nullopt;
  const StoredTree& tree = layer.manifest().trees[index];
  View view(tree, TRY(std::move(upper).context("cannot read the layer " + layer.path())));
  if (tree.source.empty()) return view;
  auto root = locate(tree.source);
  if (!root.ok()) {
    return Failure{
        fmt::format("the layer {} holds changes to {}, which {}", layer.path(), tree.source,
                    root.failed_with(ELOOP) ? "is now behind a symbolic link"
                                            : "cannot be opened: " + root.error().text())};
  }
  const gofer::Export source{.path = tree.source,
                             .hidden = tree.hidden,
                             .public_only = tree.public_only,
                             .rules = tree.rules};
  view.host_.emplace(TRY(gofer::Tree::open(source, root.take())));
  return view;
}

Result<File> View::root() const {
  File root = file_for(TRY(status_at(upper_.get())));
  root.upper = "";
  if (!host_) return root;
  root.lower = "";
  const Status& source = host_->root().status;
  if (source.type() == S_IFDIR) return root;
  auto own = own_entry(root, kOnlyFile);
  if (own.failed_with(ENOENT)) return lower_file(source, "");
  const std::optional<File> file = TRY(own);
  if (!file) return overlay::kDamaged;
  return *file;
}

// ENOENT if the layer says nothing of that name.
Result<std::optional<File>> View::own_entry(const File& directory, const std::string& name) const {
  if (!directory.upper) return Errno{ENOENT};
  const std::string path = upper_path(*directory.upper, name);
  File file = file_for(TRY(status_beneath(upper_.get(), path)));
  file.upper = path;
  if (file.link_target == overlay::kWhiteout) return std::nullopt;
  Result<void> read;
  if (file.link_target.starts_with(overlay::kMarker)) {
    read = read_stub(file);
  } else if (file.type() == S_IFDIR) {
    if (directory.lower) file.lower = child_path(*directory.lower, name);
    read = read_directory_record(file);
  }
  if (!read.ok()) return is_missing(read) ? overlay::kDamaged : read.error();
  return file;
}

Result<void> View::read_directory_record(File& directory) const {
  const auto record = read_record(upper_.get(), record_path(*directory.upper));
  if (record.failed_with(ENOENT)) return {};
  if (!record.ok()) return record.error();
  if (record->type != sentry::FileType::kDirectory) return overlay::kDamaged;
  directory.mode = S_IFDIR | record->permissions;
  directory.lower = record->origin;
  return {};
}

Result<void> View::read_stub(File& file) const {
  const std::string key = file.link_target.substr(overlay::kMarker.size());
  if (!overlay::is_key(key)) return overlay::kDamaged;
  const overlay::Record record = TRY(read_record(upper_.get(), stub_file_path(key)));
  const uint32_t type = sentry::type_bits(record.type);
  if (type == S_IFDIR || (type & ~uint32_t{S_IFMT}) != 0) return overlay::kDamaged;

  const std::string body_path = stub_file_path(overlay::body_name(key));
  const Result<Status> body = status_beneath(upper_.get(), body_path);
  file = {.modified = {record.modified.seconds, record.modified.nanoseconds}};
  if (body.ok() && body->type() == type) {
    file = file_for(*body);
    file.upper = body_path;
  } else if (!body.failed_with(ENOENT) || type == S_IFLNK) {
    return overlay::kDamaged;
  } else if (type == S_IFREG) {
    const bool is_only_file = host_ && host_->root().status.type() == S_IFREG;
    file.lower = is_only_file ? "" : record.origin;
    const HostEntry origin = file.lower ? TRY(on_host(*file.lower)) : HostEntry{};
    if (!origin.status || origin.status->type() != S_IFREG) return Errno{ESTALE};
    file.size = origin.status->size;
  }
  file.mode = type | record.permissions;
  file.key = key;
  return {};
}

Result<std::optional<File>> View::find(gofer::Names path) const {
  std::optional<File> file = TRY(root());
  for (const std::string& name : path) {
    if (!file || file->type() != S_IFDIR) return std::nullopt;
    auto own = own_entry(*file, name);
    if (!own.failed_with(ENOENT)) {
      file = TRY(own);
      continue;
    }
    if (!file->lower) return std::nullopt;
    const std::string lower = child_path(*file->lower, name);
    const HostEntry entry = TRY(on_host(lower));
    if (!entry.status) return std::nullopt;
    file = lower_file(*entry.status, lower);
  }
  return file;
}

Result<View::Entries> View::own_entries(const File& directory) const {
  Entries entries;
  if (!directory.upper) return entries;
  const UniqueFd opened = TRY(open_directory(upper_.get(), *directory.upper));
  const auto names = TRY(names_in(opened.get()));
  for (const std::string& name : names) {
    auto entry = own_entry(directory, name);
    if (!entry.failed_with(ENOENT)) entries.emplace(name, std::move(entry));
  }
  return entries;
}

Result<View::Entries> View::entries(const File& directory) const {
  Entries entries = TRY(own_entries(directory));
  if (!directory.lower) return entries;
  const auto lower = TRY(host_entries(*directory.lower));
  for (const auto& [name, entry] : lower) {
    if (entry.status)
      entries.emplace(name, lower_file(*entry.status, child_path(*directory.lower, name)));
  }
  return entries;
}

Result<UniqueFd> View::open_contents(const File& file) const {
  if (file.upper) return open_regular(upper_.get(), *file.upper);
  if (!file.lower) return overlay::kDamaged;
  return open_on_host(*file.lower);
}

Result<HostEntry> View::on_host(const std::string& path) const {
  const std::vector<std::string> names = names_of(path);
  if (!host_ || !gofer::check_names(names).ok()) return HostEntry{};
  const Result<gofer::HostFile> file = host_->find(names);
  if (file.ok()) return HostEntry{file->status};
  if (!is_missing(file)) return file.error();
  return HostEntry{.is_hidden =
                       host_->has_entry(gofer::Names(names).first(names.size() - 1), names.back())};
}

Result<std::map<std::string, HostEntry>> View::host_entries(const std::string& path) const {
  std::map<std::string, HostEntry> entries;
  const HostEntry found = TRY(on_host(path));
  if (!found.status || found.status->type() != S_IFDIR) return entries;
  const gofer::Spot spot = host_->spot(names_of(path));
  const bool may_list = host_->may_list(spot, *found.status);
  const UniqueFd directory = TRY(open_directory(host_->root().fd(), path));
  const auto names = TRY(names_in(directory.get()));
  for (const std::string& name : names) {
    auto status = status_at(directory.get(), name);
    if (status.failed_with(ENOENT)) continue;
    HostEntry entry{TRY(status)};
    if (!may_list || host_->hides(spot.child(name), *entry.status)) entry = {.is_hidden = true};
    entries.emplace(name, std::move(entry));
  }
  return entries;
}

Result<UniqueFd> View::open_on_host(const std::string& path) const {
  const HostEntry entry = TRY(on_host(path));
  if (!entry.status || entry.status->type() != S_IFREG) return Errno{ESTALE};
  const UniqueFd root = path.empty() ? TRY(locate("/")) : UniqueFd();
  UniqueFd file = TRY(path.empty() ? open_regular(root.get(), "." + description_.source)
                                   : open_regular(host_->root().fd(), path));
  if (TRY(status_at(file.get())).identity != entry.status->identity) return Errno{ESTALE};
  return file;
}

}  // namespace cordon::layer
