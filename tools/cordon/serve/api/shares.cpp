#include "tools/cordon/serve/api/shares.h"

#include "platform/base/arithmetic.h"
#include "tools/cordon/serve/http/server.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxForOne = 512;  // Of one kind, for one sandbox.
// Once the server has this many, it takes more only from those who have few.
constexpr size_t kCrowd = HttpServer::kMaxConnections / 4 * 3;
constexpr size_t kFew = 32;

// Bytes as they come. While they are parsed and written out again, they take several times that.
constexpr size_t kSmall = 256 * kKiB;  // So much is not counted, and so never refused.
constexpr size_t kMaxBytesForOne = 32 * kMiB;
constexpr size_t kMaxBytesForKey = 128 * kMiB;
constexpr size_t kMaxBytes = 256 * kMiB;

}  // namespace

class Shares::Share {
 public:
  // Needs the mutex.
  Share(Shares& shares, const Account& key, const Account& one)
      : shares_(shares),
        key_(shares.uses_.try_emplace(key).first),
        one_(shares.uses_.try_emplace(one).first) {
    for (Use* use : uses()) ++use->requests;
  }
  Share(const Share&) = delete;
  ~Share() {
    const std::lock_guard lock(shares_.mutex_);
    for (Use* use : uses()) *use = {use->requests - 1, use->bytes - bytes_};
    for (const auto account : {key_, one_}) {
      if (account->second.requests == 0) shares_.uses_.erase(account);
    }
  }

  Answer<void> hold(size_t size) {
    size -= std::min(size, kSmall);
    if (size == bytes_) return {};
    const std::lock_guard lock(shares_.mutex_);
    const auto exceeds = [&](const Use& use, size_t limit) {
      return use.bytes - bytes_ + size > limit;
    };
    if (exceeds(one_->second, kMaxBytesForOne) || exceeds(key_->second, kMaxBytesForKey) ||
        exceeds(shares_.total_, kMaxBytes)) {
      return Problem{Status::kTooMany, "too many large requests and results are in hand at once"};
    }
    for (Use* use : uses()) use->bytes = use->bytes - bytes_ + size;
    bytes_ = size;
    return {};
  }

 private:
  std::array<Use*, 3> uses() { return {&shares_.total_, &key_->second, &one_->second}; }

  Shares& shares_;
  const std::map<Account, Use>::iterator key_;
  const std::map<Account, Use>::iterator one_;
  size_t bytes_ = 0;
};

Answer<std::shared_ptr<void>> Shares::admit(Exchange& exchange, Kind kind, const std::string& key,
                                            const std::string& sandbox) {
  const Account of_key{kind, key, ""};
  const Account of_one{kind, "", sandbox.empty() ? key : sandbox};
  std::unique_lock lock(mutex_);
  const auto count = [this](const Account& account) {
    return uses_.contains(account) ? uses_[account].requests : 0;
  };
  if (count(of_one) >= kMaxForOne || (total_.requests >= kCrowd && count(of_key) >= kFew)) {
    return Problem{Status::kTooMany, "there are too many such requests at once"};
  }
  const auto share = std::make_shared<Share>(*this, of_key, of_one);
  lock.unlock();
  exchange.admit([weak = std::weak_ptr(share)](size_t size) {
    const std::shared_ptr<Share> held = weak.lock();
    return held ? held->hold(size) : Answer<void>();
  });
  return std::shared_ptr<void>(share);
}

}  // namespace cordon::serve
