#pragma once

#include "sentry/fs/host/file_system.h"

namespace cordon::sentry {

// Has the gofer follow a file, wherever its names go, for as long as this lasts.
class Pin {
 public:
  // Null if the gofer gave none.
  static std::shared_ptr<const Pin> adopt(Gofer& gofer, std::optional<gofer::Handle> handle);

  Pin(Gofer& gofer, gofer::Handle handle) : gofer_(gofer.shared_from_this()), handle_(handle) {}
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin() { gofer_->client().release(handle_); }

  [[nodiscard]] gofer::Handle handle() const { return handle_; }

 private:
  std::shared_ptr<Gofer> gofer_;
  gofer::Handle handle_;
};

using PinRef = std::shared_ptr<const Pin>;

inline FileType file_type(uint32_t mode) { return static_cast<FileType>((mode & S_IFMT) >> 12); }

// A host file. This class by itself serves symbolic links, and the FIFOs, sockets and devices of
// which the guest gets only the names.
//
// The gofer is told of a file by its pin if it has one, and else by its name. If the host has since
// put another file of the same type under that name, the inode comes to stand for that one, as if
// the guest's call had begun later.
class HostInode : public Inode {
 public:
  struct Origin {
    std::shared_ptr<HostFileSystem> file_system;
    gofer::Status status;
    Charge charge;
  };

  explicit HostInode(Origin origin);
  ~HostInode() override;

  Result<Attributes> attributes(Task& task) override;
  Result<void> set_attributes(Task& task, const AttributeChange& change) override;
  Result<std::string> get_xattr(Task& task, const std::string& name) override;
  Result<std::vector<std::string>> list_xattrs(Task& task) override;
  Result<void> change_xattr(Task& task, const XattrChange& change) override;
  std::shared_ptr<void> watch_host(Task& task) override;
  [[nodiscard]] bool is_watched() const { return !host_watch_.expired(); }
  Result<std::string> read_link(Task& /*task*/) override { return status_.link_target; }

  std::shared_ptr<HostInode> self() {
    return std::static_pointer_cast<HostInode>(shared_from_this());
  }
  [[nodiscard]] const gofer::Status& status() const { return status_; }

  // The rest is for whoever has the file system's turn.

  // Takes in what the last call said of this file. ENOENT if that is of another type.
  Result<void> absorb(gofer::Status status);
  [[nodiscard]] bool has_name(const HostInode& directory, std::string_view name) const;
  // ELOOP if that would put a directory inside itself.
  Result<void> add_name(HostInode& directory, std::string_view name);
  // `pin` is kept if no other name is known.
  void remove_name(const HostInode& directory, std::string_view name, PinRef pin);

  // The guest has taken its last name, or it never had one. Its space is free once it has gone.
  void doom() { is_doomed_ = true; }

  // Makes a request whose `file` is this one.
  template <class R>
  Result<typename R::Reply> ask(Task& task, R request, UniqueFd* descriptor = nullptr) {
    const PinRef held = pin();
    request.file = held != nullptr ? gofer::Place{held->handle()} : TRY(place());
    return host().call(task, std::move(request), descriptor);
  }

 protected:
  [[nodiscard]] HostFileSystem& host() const { return static_cast<HostFileSystem&>(file_system()); }
  // The way here from the root of the export. ENOENT if no name is known.
  [[nodiscard]] Result<gofer::Place> place() const;
  // The directory and the name by which it was last seen. The first is null if there are none.
  [[nodiscard]] std::pair<std::shared_ptr<HostInode>, std::string> last_name() const;
  [[nodiscard]] virtual PinRef pin() const { return pin_; }
  std::shared_ptr<Commons> find_commons(bool makes) override;
  // Brings `status_` up to date, if the cache policy wants that.
  virtual Result<void> refresh(Task& task);

  gofer::Status status_;
  Stamp stamp_;
  uint64_t footprint_;  // The bytes of disk that it is taken to hold.

 private:
  struct Name {
    std::shared_ptr<HostInode> directory;
    std::string name;
    Charge charge;  // The inode's own covers one name.
  };

  [[nodiscard]] bool can_have_xattrs() const {
    return type() == FileType::kRegular || type() == FileType::kDirectory;
  }

  std::vector<Name> names_;  // The one seen last is last. The root has none.
  bool is_root_ = true;      // Until it gains or loses a name.
  std::weak_ptr<void> host_watch_;
  PinRef pin_;  // Only while it has no name.
  bool is_doomed_ = false;
  Charge charge_;
};

}  // namespace cordon::sentry
