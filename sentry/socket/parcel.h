// Files in flight: sent with SCM_RIGHTS, and not yet received.
#pragma once

#include <map>
#include <vector>

#include "sentry/abi/types.h"
#include "sentry/kernel/event_loop.h"
#include "sentry/vfs/file.h"

namespace cordon::sentry {

class SocketFile;

// Counts the files in flight, and collects the garbage among them: a socket whose only references
// lie in its own queue, or in those of others like it, would otherwise never be closed.
class FilesInFlight {
 public:
  explicit FilesInFlight(Kernel& kernel);
  ~FilesInFlight();

  // Closing a socket is what usually leaves garbage behind. One collection serves many calls.
  void collect_soon();
  void collect();

 private:
  friend class Parcel;
  using Counts = std::map<SocketFile*, long>;

  [[nodiscard]] Counts unreachable_sockets() const;

  Kernel& kernel_;
  std::map<Uid, size_t> files_by_sender_;
  Counts sockets_;  // How often each is in flight.
  Alarm alarm_;
  Duration last_collection_time_;
  bool collection_due_ = false;
};

// The files of one message.
class Parcel {
 public:
  // ETOOMANYREFS if the user has more files in flight than RLIMIT_NOFILE allows.
  static Result<std::unique_ptr<Parcel>> pack(const Task& sender,
                                              const std::vector<FileRef>& files);

  Parcel(FilesInFlight& ledger, Uid sender, std::vector<FileRef> files);
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;
  ~Parcel() { discard(); }

  [[nodiscard]] const std::vector<FileRef>& files() const { return files_; }
  // The files are released later, since each may be a socket with parcels of its own.
  void discard();

 private:
  FilesInFlight& ledger_;
  Uid sender_;
  std::vector<FileRef> files_;
};

}  // namespace cordon::sentry
