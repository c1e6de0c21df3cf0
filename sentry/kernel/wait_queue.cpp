#include "sentry/kernel/wait_queue.h"

namespace cordon::sentry {

Watch::Watch(WaitQueue& queue, Events interest, std::function<void(Events)> callback)
    : queue_(&queue), next_(queue.first_), interest_(interest), callback_(std::move(callback)) {
  if (next_ != nullptr) next_->previous_ = this;
  queue.first_ = this;
}

Watch::~Watch() {
  if (queue_ == nullptr) return;
  (previous_ != nullptr ? previous_->next_ : queue_->first_) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

WaitQueue::~WaitQueue() {
  for (Watch* watch = first_; watch != nullptr; watch = watch->next_) watch->queue_ = nullptr;
}

void WaitQueue::notify(Events events) {
  for (Watch* watch = first_; watch != nullptr; watch = watch->next_) {
    if ((events & (watch->interest_ | kError | kHangup)) != 0) watch->callback_(events);
  }
}

}  // namespace cordon::sentry
