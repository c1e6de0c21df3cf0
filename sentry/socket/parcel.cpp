#include "sentry/socket/parcel.h"

#include "sentry/kernel/task.h"
#include "sentry/socket/socket_file.h"

namespace cordon::sentry {
namespace {

constexpr Duration kLeastRest = Duration::milliseconds(5);
// A collection looks at everything in flight, so the rest between two grows with the time it takes.
constexpr int64_t kRestPerWork = 20;

// Visits each socket that is waiting to be received from `holder`, once for each reference.
void for_each_held_socket(SocketFile& holder, FunctionRef<void(SocketFile*)> visit) {
  holder.socket().for_each_parcel([&](Parcel& parcel) {
    for (const FileRef& file : parcel.files()) {
      if (auto* socket = dynamic_cast<SocketFile*>(file.get())) visit(socket);
    }
  });
}

}  // namespace

FilesInFlight::FilesInFlight(Kernel& kernel)
    : kernel_(kernel), alarm_(kernel, [this] {
        collection_due_ = false;
        collect();
      }) {}

FilesInFlight::~FilesInFlight() {
  kernel_.release_doomed();
  collect();
  kernel_.release_doomed();
}

void FilesInFlight::collect_soon() {
  if (sockets_.empty() || std::exchange(collection_due_, true)) return;
  alarm_.set(kernel_.monotonic() + kLeastRest + last_collection_time_ * kRestPerWork);
}

void FilesInFlight::collect() {
  const Duration start = kernel_.monotonic();
  std::multimap<uint64_t, Socket*> garbage;
  for (const auto& [file, count] : unreachable_sockets()) {
    garbage.emplace(file->socket().identity().inode, &file->socket());
  }
  for (const auto& [inode, socket] : garbage) {
    socket->for_each_parcel([](Parcel& parcel) { parcel.discard(); });
  }
  last_collection_time_ = kernel_.monotonic() - start;
}

FilesInFlight::Counts FilesInFlight::unreachable_sockets() const {
  // For each socket in flight, count the references that come from anywhere but the queue of
  // another: from descriptors, from calls under way, and from the queues of ordinary sockets.
  Counts outside;
  for (const auto& [file, count] : sockets_) outside[file] = file->weak_from_this().use_count();
  for (const auto& [file, count] : sockets_) {
    for_each_held_socket(*file, [&](SocketFile* held) { --outside.at(held); });
  }

  // Those that have any can be reached, and so can whatever they hold.
  std::vector<SocketFile*> reached;
  const auto reach = [&](SocketFile* file) {
    if (outside.erase(file) != 0) reached.push_back(file);
  };
  for (const auto& [file, count] : sockets_) {
    if (outside.at(file) > 0) reach(file);
  }
  while (!reached.empty()) {
    SocketFile* holder = reached.back();
    reached.pop_back();
    for_each_held_socket(*holder, reach);
  }
  return outside;
}

Result<std::unique_ptr<Parcel>> Parcel::pack(const Task& sender,
                                             const std::vector<FileRef>& files) {
  auto& ledger = sender.kernel().subsystem<FilesInFlight>();
  const Credentials& who = sender.credentials();
  const auto too_many = [&] {
    const auto found = ledger.files_by_sender_.find(who.uid.real);
    return found != ledger.files_by_sender_.end() &&
           found->second > sender.process().limit(RLIMIT_NOFILE).soft &&
           !who.has(CAP_SYS_RESOURCE) && !who.has(CAP_SYS_ADMIN);
  };
  if (too_many()) ledger.collect();
  if (too_many()) return Errno{ETOOMANYREFS};
  return std::make_unique<Parcel>(ledger, who.uid.real, files);
}

Parcel::Parcel(FilesInFlight& ledger, Uid sender, std::vector<FileRef> files)
    : ledger_(ledger), sender_(sender), files_(std::move(files)) {
  for (const FileRef& file : files_) {
    ++ledger_.files_by_sender_[sender_];
    if (auto* socket = dynamic_cast<SocketFile*>(file.get())) ++ledger_.sockets_[socket];
  }
}

void Parcel::discard() {
  for (FileRef& file : std::exchange(files_, {})) {
    if (--ledger_.files_by_sender_[sender_] == 0) ledger_.files_by_sender_.erase(sender_);
    auto* socket = dynamic_cast<SocketFile*>(file.get());
    if (socket != nullptr && --ledger_.sockets_[socket] == 0) ledger_.sockets_.erase(socket);
    ledger_.kernel_.release_later(std::move(file));
  }
}

}  // namespace cordon::sentry
