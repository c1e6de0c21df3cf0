#include "tools/cordon/oci/registry/listing.h"

namespace cordon::oci {

Outcome<std::unique_ptr<Listing>> Listing::create(const std::string& root, const std::string& name,
                                                  sandbox::Isolation isolation) {
  Record record{.id = name, .isolation = isolation, .sandbox = name, .is_transient = true};
  Entry entry = TRY(TRY(Registry::open(root)).claim(std::move(record)));
  std::unique_ptr<Listing> listing(new Listing(std::move(entry)));
  TRY(listing->entry_.stand_for());
  return listing;
}

// Not under the lock, whose holder may be waiting for this process to end. What stays is removed by
// the next command that sees it.
Listing::~Listing() { ignore(entry_.remove()); }

Outcome<std::unique_ptr<Switchboard>> Listing::open(sandbox::Sandbox& sandbox,
                                                    Switchboard::Tenant tenant) {
  UniqueFd listener = TRY(entry_.listen());
  auto board =
      TRY(Switchboard::create(sandbox, std::move(listener), {entry_.id(), std::move(tenant)}));
  TRY(entry_.set_status(Status::kRunning));
  entry_.unlock();
  return board;
}

}  // namespace cordon::oci
