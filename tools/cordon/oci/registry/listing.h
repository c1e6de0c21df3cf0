#pragma once

#include "tools/cordon/oci/registry/registry.h"
#include "tools/cordon/oci/registry/switchboard.h"

namespace cordon::oci {

// The entry of a sandbox that `cordon do` has named, for as long as this lasts.
class Listing {
 public:
  static Outcome<std::unique_ptr<Listing>> create(const std::string& root, const std::string& name,
                                                  sandbox::Isolation isolation);
  ~Listing();

  // Lets other commands in, through the line that is returned.
  Outcome<std::unique_ptr<Switchboard>> open(sandbox::Sandbox& sandbox, Switchboard::Tenant tenant);

 private:
  explicit Listing(Entry entry) : entry_(std::move(entry)) {}

  Entry entry_;
};

}  // namespace cordon::oci
