#include "sentry/mm/spare_contexts.h"

#include "sentry/kernel/kernel.h"

namespace cordon::sentry {
namespace {

constexpr size_t kMaxSpares = 2;
constexpr Duration kLifetime = Duration::milliseconds(50);

}  // namespace

void SpareContexts::keep(std::unique_ptr<platform::Context> context) {
  if (contexts_.size() == kMaxSpares || !context->renew()) return;
  if (contexts_.empty()) expiry_.set(kernel_.monotonic() + kLifetime);
  contexts_.push_back(std::move(context));
}

std::unique_ptr<platform::Context> SpareContexts::take() {
  if (contexts_.empty()) return nullptr;
  std::unique_ptr<platform::Context> context = std::move(contexts_.back());
  contexts_.pop_back();
  if (contexts_.empty()) expiry_.cancel();
  return context;
}

void SpareContexts::clear() {
  contexts_.clear();
  expiry_.cancel();
}

}  // namespace cordon::sentry
