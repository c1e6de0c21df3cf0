// The address spaces that may hold windows on files, of which the VM has only so many. Any of them
// can be made to let go, so that none can starve the rest.
#pragma once

#include <mutex>
#include <unordered_set>

namespace cordon::kvm {

class FileUser {
 public:
  // Makes every page of a file fault again, unless it is too busy. The caller may hold the lock of
  // another.
  virtual void try_forget_files() = 0;

 protected:
  ~FileUser() = default;
};

class FileUsers {
 public:
  void add(FileUser& user) {
    const std::lock_guard lock(mutex_);
    users_.insert(&user);
  }

  void remove(FileUser& user) {
    const std::lock_guard lock(mutex_);
    users_.erase(&user);
  }

  void evict_all_but(const FileUser& caller) {
    const std::lock_guard lock(mutex_);
    for (FileUser* user : users_) {
      if (user != &caller) user->try_forget_files();
    }
  }

 private:
  std::mutex mutex_;
  std::unordered_set<FileUser*> users_;
};

}  // namespace cordon::kvm
