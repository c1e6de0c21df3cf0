// What a server knows of a sandbox, whether or not it runs.
#pragma once

#include "netstack/gateway/policy/policy.h"
#include "platform/base/duration.h"
#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/oci/json/json.h"

namespace cordon::serve {

// Of an object whose members are all strings.
cli::Environment read_pairs(const oci::Field& field);
oci::Json json_of(const cli::Environment& pairs);

// What a client takes away from its template's network.
struct NetworkRules {
  [[nodiscard]] Outcome<gateway::Narrowing> narrowing() const;

  std::vector<std::string> allowed;
  std::vector<std::string> denied;
  bool allows_internet = true;
};

struct Record {
  // It is paused, since processes are not stored.
  static Outcome<Record> read(const oci::Field& document);
  [[nodiscard]] oci::Json json() const;
  void renew_tokens();

  std::string id;
  std::string key_name;
  std::string key_fingerprint;  // Empty while there is no key by that name.
  std::string template_name;
  std::optional<uint32_t> added_id;  // As its Blueprint had it.
  std::string token;                 // For commands, files and code.
  std::string traffic_token;         // For its ports, unless they are public.
  bool is_public = true;
  cli::Environment metadata;
  cli::Environment variables;
  NetworkRules network;

  Duration started;  // These three are times of day.
  Duration ends;     // When it times out or, if it is paused, expires. This is not stored.
  std::optional<Duration> waits_since;  // Paused, for a client that could resume it.
  Duration timeout;                     // The last that was asked for.
  bool is_paused = false;
  bool pauses_at_end = false;
  bool keeps_memory_at_end = true;
  bool resumes_on_demand = false;
};

}  // namespace cordon::serve
