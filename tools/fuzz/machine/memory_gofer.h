// An honest gofer whose trees are HostFiles. The real one is a target of its own.
#pragma once

#include "gofer/protocol/messages.h"
#include "tools/fuzz/machine/responder.h"

namespace cordon::fuzz {

class MemoryGofer {
 public:
  using FileRef = std::shared_ptr<HostFile>;
  struct Export {
    FileRef root;
    bool is_writable = false;
    std::string_view protected_name;  // What has this name, or lies below it, cannot be changed.
  };

  explicit MemoryGofer(std::vector<Export> exports);
  UniqueFd take_socket() { return responder_.take_other_end().release(); }

 private:
  using Status = gofer::Status;
  struct Pin {
    FileRef file;
    gofer::Handle tree;
  };

  template <class R>
  void answer(const Channel& channel, const R& request);
  void answer(const Channel& channel, const gofer::Release& request);

  Result<Status> handle(const gofer::Lookup& request);
  Result<gofer::Walk::Reply> handle(const gofer::Walk& request);
  Result<Status> handle(const gofer::GetStatus& request);
  Result<Status> handle(const gofer::SetStatus& request);
  Result<gofer::List::Reply> handle(const gofer::List& request);
  Result<gofer::Held> handle(const gofer::Open& request);
  Result<gofer::OpenSeveral::Reply> handle(const gofer::OpenSeveral& request);
  Result<gofer::Held> handle(const gofer::Create& request);
  Result<Status> handle(const gofer::Link& request);
  Result<gofer::Held> handle(const gofer::Remove& request);
  Result<gofer::Rename::Reply> handle(const gofer::Rename& request);
  Result<gofer::Done> handle(const gofer::Sync& request);
  Result<gofer::GetUsage::Reply> handle(const gofer::GetUsage& request);
  Result<gofer::Done> handle(const gofer::Consult& request);
  Result<std::string> handle(const gofer::GetXattr& request);
  Result<std::vector<std::string>> handle(const gofer::ListXattrs& request);
  Result<gofer::Status> handle(const gofer::SetXattr& request);
  Result<gofer::Handle> handle(const gofer::Watch& request);

  [[nodiscard]] bool is_pin(gofer::Handle handle) const { return handle >= exports_.size(); }
  [[nodiscard]] Result<FileRef> find(const gofer::Place& place, bool to_change = false) const;
  [[nodiscard]] Result<FileRef> find_directory(const gofer::Place& place,
                                               bool to_change = false) const;
  [[nodiscard]] gofer::Handle export_of(const gofer::Place& place) const;
  [[nodiscard]] bool has_room_for_pin() const;
  // If there is room. `near` is any place in the file's export.
  gofer::Held pin(const FileRef& file, const gofer::Place& near);

  std::vector<Export> exports_;
  std::map<gofer::Handle, Pin> pins_;
  gofer::Handle last_pin_;
  std::vector<UniqueFd> enclosures_;
  Responder responder_;
};

// Gives `file` a name that is free, or takes one away.
void link_file(HostFile& directory, std::string_view name, const MemoryGofer::FileRef& file);
void unlink_file(HostFile& directory, std::string_view name);

}  // namespace cordon::fuzz
