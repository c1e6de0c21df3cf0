#include "tools/cordon/cli/settings_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/limits.h>

#include <filesystem>

#include "platform/base/ascii.h"
#include "platform/base/defer.h"
#include "platform/base/host_io.h"
#include "tools/cordon/layer/files.h"

namespace cordon::cli {
namespace {

namespace fs = std::filesystem;
using layer::checked;

constexpr size_t kMaxSize = 1 << 20;
constexpr int kMaxSymlinks = 40;

Result<fs::path> end_of_links(const std::string& start) {
  std::error_code error;
  fs::path path = fs::absolute(start, error);
  if (error) return Errno{error.value()};
  for (int followed = 0; followed < kMaxSymlinks; ++followed) {
    const fs::path target = fs::read_symlink(path, error);
    if (error) return path;
    path = path.parent_path() / target;
  }
  return Errno{ELOOP};
}

Failure cannot_write(Errno error) {
  Failure reason = failure("cannot write it", error);
  if (error == EACCES && geteuid() != 0) reason.message += "; run this as root";
  return reason;
}

// Among them are an ACL, without which the mode would mean something else, and SELinux's label.
Result<void> copy_extended_attributes(int from, int to) {
  std::string names(XATTR_LIST_MAX, '\0');
  const ssize_t length = flistxattr(from, names.data(), names.size());
  if (length < 0 && errno == ENOTSUP) return {};
  TRY(checked(length));
  names.resize(static_cast<size_t>(length));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string_view listed : split(names, '\0')) {
    const std::string name(listed);
    // The last two vouch for the old contents.
    if (name.empty() || name == "security.ima" || name == "security.evm") continue;
    const ssize_t size = fgetxattr(from, name.c_str(), value.data(), value.size());
    TRY(checked(size));
    TRY(checked(fsetxattr(to, name.c_str(), value.data(), static_cast<size_t>(size), 0)));
  }
  return {};
}

}  // namespace

Outcome<SettingsFile> SettingsFile::open(const std::string& path) {
  const fs::path real = TRY(end_of_links(path).context("cannot find it"));
  std::error_code error;
  fs::create_directories(real.parent_path(), error);
  if (error) return cannot_write(Errno{error.value()});

  SettingsFile file;
  file.path_ = real;
  file.directory_ = UniqueFd(::open(real.parent_path().c_str(), O_DIRECTORY | O_CLOEXEC));
  if (!file.directory_.valid()) return cannot_write(Errno::last());
  // Some network file systems have no locks, which only matters to two writers at once.
  ignore(checked(flock(file.directory_.get(), LOCK_EX)));
  TRY(file.read());
  return file;
}

Outcome<void> SettingsFile::read() {
  if (stat(path_.c_str(), &status_) != 0) {
    if (errno == ENOENT) return {};
    return failure("cannot read it", Errno::last());
  }
  if (!S_ISREG(status_.st_mode)) return Failure{"it is not a regular file"};
  file_ = UniqueFd(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_.valid()) return cannot_write(Errno::last());
  auto text = layer::read_all(file_.get(), kMaxSize);
  if (text.failed_with(EFBIG)) return Failure{"it is over 1 MiB"};
  text_ = TRY(std::move(text).context("cannot read it"));
  return {};
}

Outcome<void> SettingsFile::pass_attributes_to(int successor) const {
  if (!file_.valid()) return checked(fchmod(successor, 0644)).context("cannot set its mode");
  TRY(checked(fchown(successor, status_.st_uid, status_.st_gid)).context("cannot keep its owner"));
  TRY(copy_extended_attributes(file_.get(), successor).context("cannot keep its attributes"));
  return checked(fchmod(successor, status_.st_mode & ALLPERMS)).context("cannot keep its mode");
}

Outcome<void> SettingsFile::replace(std::string_view text) const {
  // A rename would ignore the file's own permissions.
  if (file_.valid() && access(path_.c_str(), W_OK) != 0) return cannot_write(Errno::last());
  std::string draft = path_ + ".XXXXXX";
  const UniqueFd successor(mkostemp(draft.data(), O_CLOEXEC));
  if (!successor.valid()) return cannot_write(Errno::last());
  Defer discard([&] { unlink(draft.c_str()); });

  TRY(layer::write_all(successor.get(), text_bytes(text)).context("cannot write it"));
  TRY(pass_attributes_to(successor.get()));
  TRY(host::sync(successor.get()).context("cannot write it"));
  TRY(checked(rename(draft.c_str(), path_.c_str())).context("cannot replace it"));
  discard.cancel();
  // The change is made, and a crash would leave one whole version or the other.
  ignore(host::sync(directory_.get()));
  return {};
}

}  // namespace cordon::cli
