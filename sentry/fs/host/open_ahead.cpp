#include "sentry/fs/host/open_ahead.h"

namespace cordon::sentry {

OpenAhead::~OpenAhead() {
  for (const auto& file : files_) idle_files_.drop(file.lock().get());
}

void OpenAhead::add(gofer::OpenSeveral::Reply opened, std::vector<UniqueFd> descriptors) {
  for (size_t index = std::min(opened.size(), descriptors.size()); index-- > 0;) {
    auto file =
        std::make_shared<File>(File{std::move(opened[index]), std::move(descriptors[index])});
    files_.push_front(file);
    idle_files_.keep(std::move(file));
  }
  for (; files_.size() > kMaxFiles; files_.pop_back()) idle_files_.drop(files_.back().lock().get());
}

std::optional<OpenAhead::File> OpenAhead::take(gofer::Identity identity) {
  for (auto entry = files_.begin(); entry != files_.end(); ++entry) {
    const std::shared_ptr<File> file = entry->lock();
    if (!file || file->status.identity != identity) continue;
    files_.erase(entry);
    idle_files_.drop(file.get());
    return std::move(*file);
  }
  return std::nullopt;
}

}  // namespace cordon::sentry
