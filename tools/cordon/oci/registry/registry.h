// The containers under one --root. Each has a directory there, with these in it:
//
//   cordon.json   its Record, which is only ever replaced as a whole
//   alive         on which its process holds a lock, so the host says who that is and whether it
//   lives control       the socket of its Switchboard, if its process is a sandbox's launcher
//
// containerd gives runc the same root, so whatever else is there is left alone.
#pragma once

#include "platform/base/channel.h"
#include "tools/cordon/oci/registry/record.h"

namespace cordon::oci {

class Entry {
 public:
  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] const std::string& id() const { return record_.id; }
  // Of the process that stands for the container, or 0 if there is none.
  [[nodiscard]] pid_t pid() const;
  // A pidfd for it.
  [[nodiscard]] UniqueFd process() const;
  [[nodiscard]] Status status() const;
  [[nodiscard]] Json state() const;

  // Waits for any other command that changes the container, and reads the record again.
  Outcome<void> lock();
  // The same, whether or not it has a record that can be read.
  Outcome<void> lock_remains();
  void unlock() { lock_.reset(); }
  // False once it has been removed, after which its name may be another's.
  [[nodiscard]] bool is_present() const;
  // These two need the lock.
  Outcome<void> set_status(Status status);
  Outcome<void> remove();

  // Makes this process the one that stands for the container, for as long as this object lasts.
  // That process must not ask for `pid` or anything that follows from it, which would drop its
  // lock.
  Outcome<void> stand_for();
  [[nodiscard]] Outcome<UniqueFd> listen() const;
  [[nodiscard]] Result<Channel> connect() const;

 private:
  friend class Registry;

  Entry(std::shared_ptr<const UniqueFd> root, UniqueFd directory, Record record)
      : root_(std::move(root)), directory_(std::move(directory)), record_(std::move(record)) {}

  Outcome<void> load();
  [[nodiscard]] Outcome<void> save() const;
  [[nodiscard]] bool has(const char* name) const;

  std::shared_ptr<const UniqueFd> root_;
  UniqueFd directory_;
  Record record_;
  UniqueFd lock_;
  UniqueFd alive_;
};

class Registry {
 public:
  // An empty `root` stands for the default.
  static Outcome<Registry> open(std::string root);

  [[nodiscard]] Outcome<void> check_free(const std::string& id) const;
  // Adds it, locked.
  [[nodiscard]] Outcome<Entry> claim(Record record) const;
  [[nodiscard]] Outcome<Entry> find(const std::string& id) const;
  // Those that can be read, in order of id. What is left of a killed `cordon do` is removed.
  [[nodiscard]] std::vector<Entry> entries(std::vector<Failure>* unreadable = nullptr) const;
  // Whatever a crash has left of it, if anything, with as much of its record as can be read.
  [[nodiscard]] Outcome<std::optional<Entry>> find_remains(const std::string& id) const;

 private:
  Registry(std::string path, UniqueFd root)
      : path_(std::move(path)), root_(std::make_shared<const UniqueFd>(std::move(root))) {}

  [[nodiscard]] Outcome<std::optional<Entry>> open_entry(const std::string& id) const;
  void remove_if_abandoned(const std::string& id) const;

  std::string path_;
  std::shared_ptr<const UniqueFd> root_;
};

// The --root of this user. Nothing in the environment changes it.
std::string default_root();

Outcome<void> check_id(const std::string& id);

// Replaces the file in one step. `name` is relative to `directory`.
Result<void> write_atomically(int directory, const std::string& name, const std::string& temporary,
                              std::string_view text, mode_t mode);

}  // namespace cordon::oci
