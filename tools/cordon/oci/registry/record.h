// What is stored of a container. Every later release must be able to read it.
#pragma once

#include "tools/cordon/oci/cgroup/cgroup.h"
#include "tools/cordon/oci/config/config.h"

namespace cordon::oci {

enum class Status : uint8_t { kCreating, kCreated, kRunning, kPaused, kStopped };
std::string_view name_of(Status status);

// Now, in UTC, as RFC 3339 has it.
std::string timestamp();

struct Record {
  static constexpr uint64_t kVersion = 1;

  static Outcome<Record> read(const Field& document);
  [[nodiscard]] Json write() const;

  std::string id;
  Status status = Status::kCreating;  // For as long as its process lives.
  std::string bundle;
  std::string rootfs;
  std::string created = timestamp();
  Annotations annotations;
  sandbox::Isolation isolation = sandbox::Isolation::kSeccomp;
  std::string sandbox;  // The container whose process is the launcher: this one, or its pod's.
  bool is_transient = false;  // It is `cordon do`'s, and goes with its process.
  Cgroup cgroup;
  Hooks hooks;
};

// What `state` prints and hooks are told.
Json describe(const Record& record, Status status, pid_t pid);

}  // namespace cordon::oci
