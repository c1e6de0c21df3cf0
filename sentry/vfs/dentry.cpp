#include "sentry/vfs/dentry.h"

#include <algorithm>

#include "sentry/kernel/kernel.h"
#include "sentry/vfs/resolve.h"

namespace cordon::sentry {
namespace {

// Enough for the headers of a large build, or the modules of a large program.
constexpr size_t kMaxCachedDentries = 32 * 1024;
// A dentry, its control block and its node in the parent's table.
constexpr uint64_t kDentryCost = sizeof(Dentry) + 96;
// The cached dentries alone take about this fraction of the heap at most.
constexpr uint64_t kHeapShare = 16;

}  // namespace

Result<DentryRef> Dentry::create_root(InodeRef inode, std::string name) {
  auto& cache = inode->file_system().kernel().subsystem<DentryCache>();
  Charge charge = TRY(cache.charge(name));
  auto root = std::make_shared<Dentry>(cache, nullptr, std::move(name), std::move(charge));
  root->inode_ = std::move(inode);
  return root;
}

Result<DentryRef> Dentry::create(const DentryRef& parent, std::string_view name) {
  Charge charge = TRY(parent->cache_.charge(name));
  return std::make_shared<Dentry>(parent->cache_, parent, std::string(name), std::move(charge));
}

Dentry::Dentry(DentryCache& cache, DentryRef parent, std::string name, Charge charge)
    : cache_(cache),
      parent_(std::move(parent)),
      name_(std::move(name)),
      charge_(std::move(charge)) {}

// Directories nest without limit, so the ancestors that only this dentry keeps go in a loop.
Dentry::~Dentry() {
  delist();
  inode_.reset();
  DentryRef ancestor = std::move(parent_);
  while (ancestor.use_count() == 1) {
    ancestor->delist();
    ancestor = std::exchange(ancestor->parent_, nullptr);
  }
}

bool Dentry::is_within(const Dentry& ancestor) const {
  const Dentry* dentry = this;
  while (dentry != nullptr && dentry != &ancestor) dentry = dentry->parent_.get();
  return dentry != nullptr;
}

Result<DentryRef> Dentry::child(Task& task, std::string_view name) {
  if (Dentry* known = trusted_child(name)) return known->use();
  const SleepingMutex::Guard guard(task, inode_->vfs.mutex, LockRank::kDirectory);
  return child_locked(task, name);
}

Result<DentryRef> Dentry::child_locked(Task& task, std::string_view name) {
  if (Dentry* known = trusted_child(name)) return known->use();
  if (deleted_) return Errno{ENOENT};
  if (name.size() > kMaxNameSize) return Errno{ENAMETOOLONG};

  auto found = inode_->lookup(task, name);
  if (!found.ok() && !found.failed_with(ENOENT)) return found.error();
  InodeRef inode = found.ok() ? found.take() : nullptr;
  if (Dentry* known = known_child(name)) {
    if (known->inode_ == inode || known->mounts_within_ != 0) return known->use();
    known->forget();
  }
  if (inode == nullptr && !inode_->lookups_are_stable()) return Errno{ENOENT};

  const DentryRef dentry = TRY(create(shared_from_this(), name));
  dentry->insert(std::move(inode));
  return dentry->use();
}

void Dentry::insert(InodeRef inode) {
  if (Dentry* previous = parent_->known_child(name_)) previous->forget();
  inode_ = std::move(inode);
  enlist();
  cache_.touch(*this);
}

void Dentry::remove() {
  deleted_ = true;
  forget();
}

void Dentry::move_to(Dentry& vacancy) {
  if (Dentry* previous = vacancy.parent_->known_child(vacancy.name_)) previous->remove();
  delist();
  swap_places(vacancy);
  enlist();
}

void Dentry::exchange_with(Dentry& other) {
  delist();
  other.delist();
  swap_places(other);
  enlist();
  other.enlist();
}

Dentry* Dentry::known_child(std::string_view name) const {
  const auto found = children_.find(name);
  return found != children_.end() ? found->second : nullptr;
}

// The way to a mount point is never looked up again. Otherwise a change on the host would take the
// mount away, and show what it was put there to cover.
Dentry* Dentry::trusted_child(std::string_view name) const {
  Dentry* known = known_child(name);
  if (known == nullptr) return nullptr;
  return known->mounts_within_ != 0 || inode_->lookups_are_stable() ? known : nullptr;
}

Result<DentryRef> Dentry::use() {
  cache_.touch(*this);
  if (inode_ == nullptr) return Errno{ENOENT};
  return shared_from_this();
}

// May destroy this dentry.
void Dentry::forget() {
  delist();
  cache_.drop(*this);
}

void Dentry::enlist() {
  listed_ = parent_->children_.emplace(name_, this).second;
  CHECK(listed_);
}

void Dentry::delist() {
  if (std::exchange(listed_, false)) parent_->children_.erase(name_);
}

// Neither is listed, and neither lies within the other.
void Dentry::swap_places(Dentry& other) {
  const int64_t difference = other.mounts_within_ - mounts_within_;
  if (difference != 0) {
    parent_->count_mounts_within(difference);
    other.parent_->count_mounts_within(-difference);
  }
  std::swap(parent_, other.parent_);
  std::swap(name_, other.name_);
  std::swap(charge_, other.charge_);
}

void Dentry::count_mounts_within(int64_t change) {
  for (Dentry* dentry = this; dentry != nullptr; dentry = dentry->parent_.get()) {
    dentry->mounts_within_ += change;
  }
}

DentryCache::DentryCache(Kernel& kernel)
    : heap_(kernel.heap()),
      capacity_(
          std::clamp<size_t>(heap_.limit() / kHeapShare / kDentryCost, 1, kMaxCachedDentries)) {}

void DentryCache::touch(Dentry& dentry) {
  if (&dentry == newest_) return;
  if (dentry.cached_ != nullptr) {
    unlink(dentry);
  } else {
    if ((dentry.inode_ ? dentry.inode_ : dentry.parent_->inode_)->is_fleeting()) return;
    dentry.cached_ = dentry.shared_from_this();
    ++size_;
  }
  dentry.older_ = newest_;
  (newest_ != nullptr ? newest_->newer_ : oldest_) = &dentry;
  newest_ = &dentry;
  if (size_ > capacity_) drop(*oldest_);
}

void DentryCache::drop(Dentry& dentry) {
  const DentryRef reference = std::move(dentry.cached_);
  if (reference == nullptr) return;
  unlink(dentry);
  --size_;
}

void DentryCache::clear() {
  while (oldest_ != nullptr) drop(*oldest_);
}

void DentryCache::forget(const FileSystem& file_system) {
  // Dropping one destroys no other that is cached, since that has a reference of its own.
  for (Dentry* dentry = oldest_; dentry != nullptr;) {
    Dentry* next = dentry->newer_;
    const Inode& inode = dentry->inode_ ? *dentry->inode_ : *dentry->parent_->inode_;
    if (&inode.file_system() == &file_system) drop(*dentry);
    dentry = next;
  }
}

Result<Charge> DentryCache::charge(std::string_view name) {
  const uint64_t cost = kDentryCost + name.size();
  while (heap_.left() < cost && oldest_ != nullptr) drop(*oldest_);
  return Charge::of(heap_, cost);
}

void DentryCache::unlink(Dentry& dentry) {
  (dentry.newer_ != nullptr ? dentry.newer_->older_ : newest_) = dentry.older_;
  (dentry.older_ != nullptr ? dentry.older_->newer_ : oldest_) = dentry.newer_;
  dentry.newer_ = nullptr;
  dentry.older_ = nullptr;
}

}  // namespace cordon::sentry
