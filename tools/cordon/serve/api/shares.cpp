#include "tools/cordon/serve/api/shares.h"

#include "tools/cordon/serve/http/server.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxForOne = 512;  // Of one kind, for one sandbox.
// Once the server has this many, it takes more only from those who have few.
constexpr size_t kCrowd = HttpServer::kMaxConnections / 4 * 3;
constexpr size_t kFew = 32;

}  // namespace

Answer<std::shared_ptr<void>> Shares::admit(const Exchange& exchange, Kind kind,
                                            const std::string& key, const std::string& sandbox) {
  const std::array<Account, 2> accounts{Account{kind, key, ""},
                                        {kind, "", sandbox.empty() ? key : sandbox}};
  const std::lock_guard lock(mutex_);
  const auto count = [this](const Account& account) {
    return counts_.contains(account) ? counts_[account] : 0;
  };
  if (count(accounts[1]) >= kMaxForOne || (total_ >= kCrowd && count(accounts[0]) >= kFew)) {
    return Problem{Status::kTooMany, "there are too many such requests at once"};
  }
  ++total_;
  for (const Account& account : accounts) ++counts_[account];
  exchange.admit();
  return std::shared_ptr<void>(nullptr, [this, accounts](void* /*nothing*/) {
    const std::lock_guard again(mutex_);
    --total_;
    for (const Account& account : accounts) {
      if (--counts_[account] == 0) counts_.erase(account);
    }
  });
}

}  // namespace cordon::serve
