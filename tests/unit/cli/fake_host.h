#pragma once

#include <map>
#include <string>

#include "tools/cordon/cli/host_view.h"
#include "tools/cordon/text/text.h"

namespace cordon::cli {

// A merged-/usr system, and a user called ada. Adding a file adds the directories above it.
class FakeHost final : public HostView {
 public:
  static constexpr uint32_t kUser = 1000;

  explicit FakeHost(const std::string& current = "/home/ada/project", Environment environment = {})
      : HostView(ada(current, std::move(environment))) {
    for (const char* path : {"/usr/bin", "/usr/lib", "/tmp", "/var/log", "/home/ada"})
      directory(path);
    directory(current);
    link("/bin", "usr/bin");
    link("/lib", "usr/lib");
    file("/etc/passwd",
         "root:x:0:0::/root:/bin/sh\nada:x:1000:100::/home/ada:/bin/sh\nweb:x:33:33::/var/www:/bin/"
         "sh\n");
    file("/etc/group", "root:x:0:\nusers:x:100:\nlogs:x:4:ada,web\nstaff:x:50:webmaster\n");
  }

  void directory(const std::string& path) { add(path, {{S_IFDIR | 0755, kUser}}); }
  void file(const std::string& path, const std::string& text = "", mode_t mode = S_IFREG | 0755) {
    add(path, {{mode, kUser}, text});
  }
  void link(const std::string& path, const std::string& target) {
    add(path, {{S_IFLNK | 0777, kUser}, target});
  }
  void git_directory(const std::string& path) {
    file(path + "/HEAD");
    directory(path + "/objects");
  }
  void give(const std::string& path, uint32_t owner) { files_.at(path).facts.owner = owner; }

  [[nodiscard]] Result<FileFacts> examine(const std::string& path) const override {
    if (!files_.contains(path)) return Errno{ENOENT};
    return files_.at(path).facts;
  }
  [[nodiscard]] Result<std::string> read_link(const std::string& path) const override {
    return read(path, kMaxTextSize);
  }
  [[nodiscard]] Result<std::vector<std::string>> list(const std::string& path) const override {
    TRY(examine(path));
    std::vector<std::string> names;
    for (const auto& [name, file] : files_) {
      if (name != path && parent_path(name) == path) names.push_back(relative_path(name, path));
    }
    return names;
  }
  [[nodiscard]] Result<std::string> read(const std::string& path, size_t limit) const override {
    TRY(examine(path));
    return files_.at(path).text.substr(0, limit);
  }

 private:
  struct File {
    FileFacts facts;
    std::string text;
  };

  static Caller ada(const std::string& current, Environment environment) {
    environment.insert({{"HOME", "/home/ada"}, {"PATH", "/usr/bin"}});
    return {kUser, 100, {4}, current, std::move(environment)};
  }

  void add(const std::string& path, File file) {
    if (path != "/" && !files_.contains(parent_path(path))) directory(parent_path(path));
    files_[path] = std::move(file);
  }

  std::map<std::string, File> files_;
};

}  // namespace cordon::cli
