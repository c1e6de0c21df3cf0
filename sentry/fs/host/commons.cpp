#include "sentry/fs/host/commons.h"

namespace cordon::sentry {

std::shared_ptr<Commons> HostCommons::find(const gofer::Status& file, bool makes) {
  const Table::key_type key{file.identity, file.type()};
  if (const auto found = table_->find(key); found != table_->end()) return found->second.lock();
  if (!makes) return nullptr;
  std::shared_ptr<Commons> made(new Commons, [table = table_, key](const Commons* leaving) {
    table->erase(key);
    delete leaving;
  });
  table_->emplace(key, made);
  return made;
}

}  // namespace cordon::sentry
