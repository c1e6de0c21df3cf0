// File systems whose files are views of the kernel's state: /proc, /sys and devpts.
//
// A tree is described by constant tables. An inode is made when its name is looked up, and a file's
// text when it is read, so a tree that nobody visits costs only its root.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "sentry/fs/synthetic/text.h"
#include "sentry/kernel/credentials.h"
#include "sentry/vfs/inode.h"

namespace cordon::sentry::synthetic {

// What a part of a tree is about: a process, a descriptor, a pty. A file has the subject of its
// directory, unless it is one of a series.
class Subject {
 public:
  virtual ~Subject() = default;

  // Once this is false the subject's names are gone, or stand for a successor.
  [[nodiscard]] virtual bool exists() const { return true; }
  // Amends the attributes of one of its files, which is otherwise root's.
  virtual void describe(FileType /*type*/, Attributes& /*attributes*/) const {}
  virtual Result<void> change(const AttributeChange& /*change*/) { return Errno{EPERM}; }
};

using SubjectRef = std::shared_ptr<Subject>;

// Who is asking, and about what.
struct Query {
  Task& task;
  const SubjectRef& subject;
  const Credentials* opener = nullptr;  // For a write: who opened the file.

  // A table knows the type of the subjects that it is used with.
  template <class T>
  [[nodiscard]] T& about() const {
    return static_cast<T&>(*subject);
  }
};

struct Directory;

// One name in a directory. Make it with one of the functions below.
struct Entry {
  using Show = Result<void> (*)(const Query&, Text&);
  using Store = Result<void> (*)(const Query&, std::string_view);
  using Jump = Result<Path> (*)(const Query&);
  using Open = Result<FileRef> (*)(const Query&, const Path&, uint32_t flags);
  using Admit = Result<void> (*)(const Query&);
  enum class Manner : uint8_t {
    kText,
    kMemory,   // A view of a process's memory. SEEK_END counts from its size, which is 0.
    kWatched,  // Epoll takes it.
  };

  std::string_view name;
  FileType type;
  uint16_t permissions;
  Show show = nullptr;  // A file's contents, or a link's target.
  Store store = nullptr;
  Jump jump = nullptr;
  Open open = nullptr;
  const Directory* directory = nullptr;
  Admit admit = nullptr;
  uint64_t represented_device = 0;
  Manner manner = Manner::kText;

  [[nodiscard]] constexpr Entry as(Manner wanted) const {
    Entry entry = *this;
    entry.manner = wanted;
    return entry;
  }

  // `check` comes before every use but stat, on top of the permissions.
  [[nodiscard]] constexpr Entry guarded_by(Admit check) const {
    Entry entry = *this;
    entry.admit = check;
    return entry;
  }
};

// Entries that are alike but for their numbers, and that come and go. The name of `entry` is their
// prefix.
struct Series {
  Entry entry;
  std::vector<int32_t> (*numbers)(const Query&);
  // Null if there is no such member.
  SubjectRef (*find)(const Query&, int32_t number);
  // For a series of directories that programs count by their parent's links. It must be cheap.
  uint32_t (*count)(const Query&) = nullptr;
  // For a short series whose members have names of their own.
  std::string (*name)(const Query&, int32_t number) = nullptr;
};

struct Directory {
  std::span<const Entry> entries;
  const Series* series = nullptr;
};

constexpr Entry file(std::string_view name, Entry::Show show, uint16_t permissions = 0444) {
  return {name, FileType::kRegular, permissions, show};
}

// `store` gets each write whole.
constexpr Entry setting(std::string_view name, Entry::Show show, Entry::Store store) {
  return {name, FileType::kRegular, 0644, show, store};
}

template <uint64_t Value>
Result<void> show_number(const Query& /*query*/, Text& out) {
  out.print("{}\n", Value);
  return {};
}

// A file that holds a number that never changes.
template <uint64_t Value>
constexpr Entry constant(std::string_view name) {
  return file(name, show_number<Value>);
}

// A regular file that is not text.
constexpr Entry custom_file(std::string_view name, Entry::Open open, uint16_t permissions) {
  return {.name = name, .type = FileType::kRegular, .permissions = permissions, .open = open};
}

constexpr Entry symbolic_link(std::string_view name, Entry::Show target) {
  return {name, FileType::kSymlink, 0777, target};
}

// Leads to a place, whether or not that has a name.
constexpr Entry magic_link(std::string_view name, Entry::Jump jump) {
  return {.name = name, .type = FileType::kSymlink, .permissions = 0777, .jump = jump};
}

constexpr Entry device(std::string_view name, uint64_t number, uint16_t permissions,
                       Entry::Open open) {
  return {.name = name,
          .type = FileType::kCharacterDevice,
          .permissions = permissions,
          .open = open,
          .represented_device = number};
}

constexpr Entry directory(std::string_view name, const Directory& contents,
                          uint16_t permissions = 0555) {
  return {name, FileType::kDirectory, permissions, nullptr, nullptr, nullptr, nullptr, &contents};
}

// The root of a new file system. `root` is constant.
InodeRef create_tree(std::shared_ptr<FileSystem> file_system, const Entry& root,
                     SubjectRef subject);

// Null unless `inode` is of such a tree.
SubjectRef subject_of(const Inode& inode);

}  // namespace cordon::sentry::synthetic
