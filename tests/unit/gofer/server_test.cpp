// The server, unconfined, so that nothing but its own checks stands between a request and the files
// around the export.

#include "gofer/server/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include <atomic>
#include <filesystem>
#include <set>
#include <thread>

#include <gtest/gtest.h>

#include "gofer/client/client.h"
#include "platform/base/host_io.h"

namespace cordon::gofer {
namespace {

using Words = std::vector<std::string>;

// Two exports of one directory.
constexpr Handle kWritable = 0;
constexpr Handle kReadOnly = 1;
constexpr size_t kMaxPins = 8;

UniqueFd locate(const std::string& path) { return UniqueFd(open(path.c_str(), O_PATH)); }

std::string contents(const UniqueFd& file) {
  std::array<std::byte, 64> buffer{};
  return std::string(as_text(Bytes(buffer).first(*host::read_at(file.get(), buffer, 0))));
}

class GoferServer : public testing::Test {
 protected:
  void SetUp() override {
    top_ = testing::TempDir() + "gofer-XXXXXX";
    ASSERT_NE(mkdtemp(top_.data()), nullptr);
    for (const char* name : {"export", "export/dir", "outside", "second"}) make_directory(name);
    put("export/file", "inside");
    put("export/dir/file", "inside");
    put("outside/file", "secret");
  }

  void TearDown() override {
    client_.reset();
    if (thread_.joinable()) thread_.join();
    std::filesystem::remove_all(top_);
  }

  [[nodiscard]] std::string path(const std::string& name) const { return top_ + "/" + name; }
  void make_directory(const std::string& name) const {
    ASSERT_EQ(mkdir(path(name).c_str(), 0755), 0);
    set_mode(name, 0755);
  }
  void put(const std::string& name, std::string_view text) const {
    const UniqueFd file(creat(path(name).c_str(), 0644));
    ASSERT_TRUE(host::write(file.get(), text_bytes(text)).ok());
    set_mode(name, 0644);
  }
  void set_mode(const std::string& name, mode_t mode) const {
    ASSERT_EQ(chmod(path(name).c_str(), mode), 0);
  }
  [[nodiscard]] mode_t mode_of(const std::string& name) const {
    struct stat status {};
    return lstat(path(name).c_str(), &status) == 0 ? status.st_mode : 0;
  }
  void move(const std::string& from, const std::string& to) const {
    ASSERT_EQ(rename(path(from).c_str(), path(to).c_str()), 0);
  }

  Channel start_with(const std::vector<Export>& exports) {
    for (const Export& tree : exports) {
      resources_.trees.push_back(Tree::open(tree, locate(tree.path)).take());
    }
    auto [near, far] = Channel::create_pair().take();
    thread_ = std::thread([this, channel = std::move(far)]() mutable {
      served_ = Server(std::move(resources_)).serve(channel);
    });
    return std::move(near);
  }
  void serve(const std::vector<Export>& exports) {
    client_ = Client::connect(start_with(exports)).take();
  }
  void serve_both(const Words& hidden = {}) {
    serve({{path("export"), true, hidden}, {path("export"), false, hidden}});
  }

  // The error number, or 0. No failure may bring a descriptor.
  template <class R>
  int error_of(R request) {
    UniqueFd descriptor;
    const auto reply = client_->call(std::move(request), &descriptor);
    EXPECT_TRUE(reply.ok() || !descriptor.valid());
    return reply.ok() ? 0 : reply.error().code;
  }
  Result<UniqueFd> open_file(Place file, bool write = false) {
    UniqueFd descriptor;
    const Held held = TRY(client_->call(Open{std::move(file), write}, &descriptor));
    if (held.pin) client_->release(*held.pin);
    return descriptor;
  }
  std::multiset<std::string> names_in(const Place& directory) {
    std::multiset<std::string> names;
    for (std::optional<int64_t> position = 0; position;) {
      const List::Reply part = client_->call(List{directory, *position}).take();
      for (const Entry& entry : part.entries) names.insert(entry.name);
      position = part.next;
    }
    return names;
  }

  static Name top(std::string name, Handle tree = kWritable) { return {{tree}, std::move(name)}; }
  static Create creation(Name entry, uint32_t mode) {
    return {std::move(entry), mode, geteuid(), getegid(), "target"};
  }

  std::string top_;
  Server::Resources resources_{.reopener = Reopener(locate("/proc/self/fd")), .max_pins = kMaxPins};
  std::unique_ptr<Client> client_;
  std::thread thread_;
  Result<void> served_;
};

TEST_F(GoferServer, RefusesWhatIsNotOneName) {
  serve_both();
  for (const std::string& bad :
       Words{".", "..", "../outside", "dir/file", "/", path("outside"), std::string("file\0", 5)}) {
    SCOPED_TRACE(bad);
    EXPECT_EQ(error_of(Lookup{top(bad)}), EINVAL);
    EXPECT_EQ(client_->call(Walk{{kWritable}, {"dir", bad}})->error, EINVAL);
    EXPECT_EQ(error_of(Open{{kWritable, {bad, "file"}}}), EINVAL);
    EXPECT_EQ(error_of(List{{kWritable, {"dir", bad}}}), EINVAL);
    EXPECT_EQ(error_of(creation(top(bad), S_IFREG | 0644)), EINVAL);
    EXPECT_EQ(error_of(Link{{kWritable, {"file"}}, top(bad)}), EINVAL);
    EXPECT_EQ(error_of(Remove{top(bad)}), EINVAL);
    EXPECT_EQ(error_of(Rename{top("file"), top(bad)}), EINVAL);
    EXPECT_EQ(error_of(Rename{top(bad), top("file")}), EINVAL);
  }
  EXPECT_EQ(error_of(Lookup{top("")}), EINVAL);
  EXPECT_EQ(error_of(creation(top(""), S_IFDIR | 0755)), EINVAL);
  EXPECT_EQ(error_of(Lookup{top(std::string(256, 'n'))}), ENAMETOOLONG);
  EXPECT_EQ(error_of(GetStatus{{kWritable, Words(kMaxDepth + 1, "dir")}}), ENAMETOOLONG);
  EXPECT_EQ(error_of(GetStatus{{77}}), EBADF);
}

TEST_F(GoferServer, ReportsSymbolicLinksAndNeverFollowsThem) {
  ASSERT_EQ(symlink("../outside", path("export/up").c_str()), 0);
  ASSERT_EQ(symlink(path("outside/file").c_str(), path("export/absolute").c_str()), 0);
  serve_both();
  const Place link{kWritable, {"absolute"}};
  EXPECT_EQ(client_->call(Lookup{top("up")})->link_target, "../outside");
  EXPECT_EQ(error_of(Open{{kWritable, {"up", "file"}}}), ELOOP);
  EXPECT_EQ(error_of(Lookup{{{kWritable, {"up"}}, "file"}}), ENOTDIR);
  EXPECT_EQ(client_->call(Walk{{kWritable}, {"up", "file"}})->files.back().type(),
            uint32_t{S_IFLNK});
  EXPECT_EQ(error_of(Open{link}), ENXIO);
  EXPECT_EQ(error_of(SetStatus{.file = link, .permissions = 0777}), EOPNOTSUPP);
  EXPECT_EQ(error_of(SetStatus{.file = link, .size = 0}), EINVAL);
  EXPECT_EQ(error_of(creation(top("absolute"), S_IFREG | 0644)), EEXIST);
  EXPECT_EQ(client_->call(SetStatus{.file = link, .modified = Time{5}})->modified.seconds, 5);
  EXPECT_EQ(error_of(Link{link, top("copy")}), 0);
  EXPECT_TRUE(S_ISLNK(mode_of("export/copy")));

  const Status outside = status_at(AT_FDCWD, path("outside/file")).take();
  EXPECT_EQ(outside.mode, S_IFREG | 0644U);
  EXPECT_EQ(outside.links, 1U);
  EXPECT_NE(outside.modified.seconds, 5);
}

TEST_F(GoferServer, LosesADirectoryThatLeavesTheExport) {
  serve_both();
  const Place old{kWritable, {"dir"}, client_->call(Lookup{top("dir")})->identity};
  move("export/dir", "outside/dir");
  EXPECT_EQ(error_of(Lookup{{old, "file"}}), ENOENT);
  make_directory("export/dir");
  EXPECT_EQ(error_of(creation({old, "new"}, S_IFREG | 0644)), ESTALE);
}

TEST_F(GoferServer, StaysInsideWhileADirectoryTradesPlacesWithALink) {
  ASSERT_EQ(symlink("../outside", path("export/link").c_str()), 0);
  serve_both();
  std::atomic<bool> stop = false;
  std::thread swapper([&] {
    while (!stop) {
      renameat2(AT_FDCWD, path("export/dir").c_str(), AT_FDCWD, path("export/link").c_str(),
                RENAME_EXCHANGE);
    }
  });
  for (int opened = 0, refused = 0; opened < 100 || refused < 100;) {
    const auto file = open_file({kReadOnly, {"dir", "file"}});
    ++(file.ok() ? opened : refused);
    EXPECT_TRUE(!file.ok() || contents(*file) == "inside");
  }
  stop = true;
  swapper.join();
}

TEST_F(GoferServer, WalksDeeperThanOneHostPath) {
  serve_both();
  Place deep{kWritable};
  const std::string name(200, 'd');
  for (; deep.names.size() < 50; deep.names.push_back(name)) {
    ASSERT_EQ(error_of(creation({deep, name}, S_IFDIR | 0755)), 0);
  }
  while (!deep.names.empty()) {
    deep.names.pop_back();
    ASSERT_EQ(error_of(Remove{{deep, name}, true}), 0);
  }
}

TEST_F(GoferServer, OpensOnlyRegularFiles) {
  ASSERT_EQ(mkfifo(path("export/fifo").c_str(), 0666), 0);
  ASSERT_EQ(mknod(path("export/socket").c_str(), S_IFSOCK | 0666, 0), 0);
  // A device of its own can be made only by root.
  const bool has_device = mknod(path("export/null").c_str(), S_IFCHR | 0666, makedev(1, 3)) == 0;
  const UniqueFd opens(inotify_init1(IN_NONBLOCK));
  ASSERT_GE(inotify_add_watch(opens.get(), path("export/fifo").c_str(), IN_CLOSE_WRITE), 0);
  serve_both();

  for (const bool write : {false, true}) {
    EXPECT_EQ(error_of(Open{{kWritable}, write}), EISDIR);
    EXPECT_EQ(error_of(Open{{kWritable, {"fifo"}}, write}), ENXIO);
    EXPECT_EQ(error_of(Open{{kWritable, {"socket"}}, write}), ENXIO);
    EXPECT_EQ(error_of(Open{{kWritable, {"null"}}, write}), has_device ? ENXIO : ENOENT);
  }
  EXPECT_EQ(error_of(SetStatus{.file = {kWritable, {"null"}}, .permissions = 0777}),
            has_device ? EPERM : ENOENT);
  EXPECT_EQ(error_of(SetStatus{.file = {kWritable, {"fifo"}}, .size = 0}), EINVAL);
  EXPECT_EQ(error_of(List{{kWritable, {"fifo"}}}), ENOTDIR);
  EXPECT_EQ(error_of(Sync{{kWritable, {"fifo"}}}), EINVAL);
  EXPECT_EQ(*host::poll_now(opens.get(), 1), 0U);
}

TEST_F(GoferServer, ChangesNothingInAReadOnlyExport) {
  serve_both();
  const Place file{kReadOnly, {"file"}};
  EXPECT_EQ(fcntl(open_file(file)->get(), F_GETFL) & O_ACCMODE, O_RDONLY);
  EXPECT_EQ(error_of(Open{file, true}), EROFS);
  EXPECT_EQ(error_of(SetStatus{.file = file, .permissions = 0600}), EROFS);
  EXPECT_EQ(error_of(creation(top("new", kReadOnly), S_IFREG | 0644)), EROFS);
  EXPECT_EQ(error_of(creation(top("", kReadOnly), S_IFREG | 0644)), EROFS);
  EXPECT_EQ(error_of(Remove{top("file", kReadOnly)}), EROFS);
  EXPECT_EQ(error_of(Link{file, top("new")}), EROFS);
  EXPECT_EQ(error_of(Link{{kWritable, {"file"}}, top("new", kReadOnly)}), EROFS);
  EXPECT_EQ(error_of(Rename{top("file", kReadOnly), top("new")}), EROFS);
  EXPECT_EQ(error_of(Rename{top("file"), top("new", kReadOnly)}), EROFS);
  EXPECT_EQ(names_in({kReadOnly}), (std::multiset<std::string>{"dir", "file"}));
}

TEST_F(GoferServer, MovesNothingBetweenExports) {
  serve({{path("export"), true}, {path("second"), true}});
  EXPECT_EQ(error_of(Rename{top("file", 0), top("file", 1)}), EXDEV);
  EXPECT_EQ(error_of(Link{{0, {"file"}}, top("file", 1)}), EXDEV);
}

TEST_F(GoferServer, MakesNoDevicesAndNoPrivilegedFiles) {
  serve_both();
  for (const uint32_t mode : {S_IFCHR | 0666, S_IFBLK | 0666, S_IFREG | 04755, S_IFREG | 02755}) {
    EXPECT_EQ(error_of(creation(top("new"), mode)), EPERM);
  }
  EXPECT_EQ(error_of(Rename{top("file"), top("new"), RENAME_WHITEOUT}), EINVAL);
  EXPECT_EQ(mode_of("export/new"), 0U);
  const Place file{kWritable, {"file"}};
  EXPECT_EQ(error_of(SetStatus{.file = file, .permissions = 04755}), EPERM);
  EXPECT_EQ(error_of(SetStatus{.file = {kWritable, {"dir"}}, .permissions = 04755}), EPERM);
  EXPECT_EQ(error_of(SetStatus{.file = file, .permissions = 02755}), EPERM);
  EXPECT_EQ(error_of(SetStatus{.file = {kWritable, {"dir"}}, .permissions = 02700}), 0);

  set_mode("export/file", 06750);
  EXPECT_EQ(error_of(SetStatus{.file = file, .permissions = 06755}), EPERM);
  EXPECT_EQ(error_of(Link{file, top("new")}), EPERM);
  EXPECT_TRUE(open_file(file, true).ok());
  EXPECT_EQ(mode_of("export/file"), S_IFREG | 0750U);
}

TEST_F(GoferServer, KeepsHiddenPathsHidden) {
  ASSERT_EQ(link(path("export/dir/file").c_str(), path("export/alias").c_str()), 0);
  serve_both({"dir/file", "later"});
  make_directory("export/later");
  put("export/later/file", "secret");
  const Name hidden{{kWritable, {"dir"}}, "file"};

  EXPECT_EQ(names_in({kWritable}), (std::multiset<std::string>{"dir", "file"}));
  EXPECT_TRUE(names_in({kWritable, {"dir"}}).empty());
  EXPECT_EQ(error_of(Lookup{hidden}), ENOENT);
  EXPECT_EQ(error_of(Lookup{top("alias")}), ENOENT);
  for (const Words& names : {Words{"dir", "file"}, Words{"alias"}, Words{"later", "file"}}) {
    EXPECT_EQ(client_->call(Walk{{kReadOnly}, names})->error, ENOENT);
    EXPECT_EQ(error_of(Open{{kReadOnly, names}}), ENOENT);
    EXPECT_EQ(error_of(Link{{kWritable, names}, top("new")}), ENOENT);
  }
  EXPECT_EQ(error_of(Remove{hidden}), ENOENT);
  EXPECT_EQ(error_of(creation(hidden, S_IFREG | 0644)), EACCES);
  EXPECT_EQ(error_of(Rename{hidden, top("new")}), ENOENT);
  EXPECT_EQ(error_of(Rename{top("file"), hidden, RENAME_EXCHANGE}), EACCES);
  EXPECT_EQ(error_of(Rename{top("dir"), top("new")}), EBUSY);
  EXPECT_EQ(error_of(Rename{top("file"), top("dir"), RENAME_EXCHANGE}), EBUSY);
}

TEST_F(GoferServer, CanShowOnlyPublicFiles) {
  put("export/shadow", "secret");
  set_mode("export/shadow", 0640);
  set_mode("export/dir", 0700);
  serve({{.path = path("export"), .public_only = true}});
  EXPECT_EQ(names_in({0}), std::multiset<std::string>{"file"});
  EXPECT_EQ(error_of(Lookup{top("shadow", 0)}), ENOENT);
  EXPECT_EQ(error_of(Open{{0, {"shadow"}}}), ENOENT);
  EXPECT_EQ(error_of(Open{{0, {"dir", "file"}}}), ENOENT);
  EXPECT_EQ(error_of(Open{{0, {"file"}}}), 0);
}

TEST_F(GoferServer, OpensSeveralButOnlyWhatItWouldOpenAlone) {
  put("export/other", "second");
  put("export/hidden", "secret");
  ASSERT_EQ(symlink("other", path("export/link").c_str()), 0);
  ASSERT_EQ(mkfifo(path("export/fifo").c_str(), 0644), 0);
  serve_both({"hidden"});
  const Words names{"hidden", "link", "fifo", "dir", "dir/file", "..", "missing", "other", "file"};
  std::vector<UniqueFd> descriptors;
  const auto opened = client_->call(OpenSeveral{{kReadOnly}, names}, descriptors).take();
  ASSERT_EQ(opened.size(), 2);
  ASSERT_EQ(descriptors.size(), 2);
  for (size_t index = 0; index < opened.size(); ++index) {
    const Status alone = client_->call(Lookup{top(names[7 + index], kReadOnly)}).take();
    EXPECT_EQ(opened[index].identity, alone.identity);
    EXPECT_EQ(host::status(descriptors[index].get())->st_ino, alone.identity.number);
    EXPECT_EQ(fcntl(descriptors[index].get(), F_GETFL) & O_ACCMODE, O_RDONLY);
  }
  EXPECT_EQ(error_of(OpenSeveral{{kWritable}, {"file"}}), EOPNOTSUPP);
  EXPECT_EQ(error_of(OpenSeveral{{kReadOnly}, Words(OpenSeveral::kMaxNames + 1, "file")}), E2BIG);
}

TEST_F(GoferServer, TellsOfTheHostsChangesButNotOfItsOwnByPin) {
  resources_.watching = {host::create_packet_pair(SOCK_NONBLOCK).take(), "/proc/self/fd/"};
  serve_both();
  UniqueFd changes;
  ASSERT_TRUE(client_->call(Watch{{kWritable}}, &changes).ok());
  const Handle pin = client_->call(Open{{kWritable, {"file"}}})->pin.value_or(0);
  ASSERT_EQ(error_of(SetStatus{.file = {pin}, .permissions = 0600}), 0);
  set_mode("export/dir", 0700);

  ASSERT_EQ(host::poll(changes.get(), POLLIN, 10'000).value_or(0), POLLIN);
  std::array<std::byte, Change::kMaxSize> packet{};
  const size_t size = host::read(changes.get(), packet).take();
  EXPECT_EQ(wire::decode<Change>(Bytes(packet).first(size))->name, "dir");
}

TEST_F(GoferServer, ServesASingleFile) {
  serve({{path("export/file"), true}});
  EXPECT_EQ(contents(*open_file({0}, true)), "inside");
  EXPECT_EQ(error_of(Lookup{top("dir", 0)}), ENOTDIR);
}

TEST_F(GoferServer, RefusesToExportWhatIsNotPlainFiles) {
  ASSERT_EQ(mkfifo(path("export/fifo").c_str(), 0666), 0);
  for (const Export& bad :
       {Export{path("export/fifo")}, Export{"/proc/self"},
        Export{path("export"), false, {"../outside"}}, Export{path("export"), false, {"/file"}},
        Export{path("export"), true, {}, true}}) {
    EXPECT_FALSE(Tree::open(bad, locate(bad.path)).ok()) << bad.path;
  }
}

TEST_F(GoferServer, PinsOutliveNamesAndLeadNowhere) {
  serve_both();
  const Handle file = client_->call(Remove{{{kWritable, {"dir"}}, "file"}})->pin.value_or(0);
  EXPECT_EQ(client_->call(SetStatus{.file = {file}, .permissions = 0600})->links, 0U);
  EXPECT_EQ(contents(*open_file({file})), "inside");

  const Handle directory = client_->call(Remove{top("dir"), true})->pin.value_or(0);
  EXPECT_EQ(client_->call(GetStatus{{directory}})->type(), uint32_t{S_IFDIR});
  EXPECT_EQ(error_of(List{{directory}}), ENOENT);
  EXPECT_EQ(error_of(GetStatus{{directory, {".."}}}), ENOENT);

  const Handle unnamed = client_->call(creation(top(""), S_IFREG | 0600))->pin.value_or(0);
  EXPECT_EQ(client_->call(Link{{unnamed}, top("named")})->links, 1U);
  client_->release(unnamed);
  EXPECT_EQ(error_of(GetStatus{{unnamed}}), EBADF);
}

TEST_F(GoferServer, BoundsItsPins) {
  serve_both();
  const Open request{{kWritable, {"file"}}};
  Handle last = 0;
  for (size_t count = 0; count < kMaxPins; ++count) last = client_->call(request)->pin.value_or(0);
  EXPECT_EQ(error_of(request), ENFILE);
  EXPECT_EQ(error_of(creation(top("new"), S_IFREG | 0644)), ENFILE);
  EXPECT_EQ(mode_of("export/new"), 0U);
  EXPECT_EQ(error_of(Open{{kReadOnly, {"file"}}}), 0);
  EXPECT_FALSE(client_->call(Remove{{{kWritable, {"dir"}}, "file"}})->pin);

  client_->release(kWritable);  // Not a pin, so nothing happens.
  client_->release(last);
  EXPECT_EQ(error_of(request), 0);
}

TEST_F(GoferServer, ListsALargeDirectoryInParts) {
  std::multiset<std::string> expected{"file"};
  for (int index = 0; index < 3000; ++index) {
    const std::string name = std::string(240, 'n') + std::to_string(index);
    ASSERT_EQ(link(path("export/file").c_str(), path("export/dir/" + name).c_str()), 0);
    expected.insert(name);
  }
  serve_both();
  EXPECT_TRUE(client_->call(List{{kReadOnly, {"dir"}}})->next);
  EXPECT_TRUE(names_in({kReadOnly, {"dir"}}) == expected);
}

TEST_F(GoferServer, ShowsOwnersAsTheHostKnowsThem) {
  resources_.users.only = {geteuid(), 1234};
  resources_.groups.only = {getegid() + 1, 1234};
  serve_both();
  const Status status = client_->call(Lookup{top("file")}).take();
  EXPECT_EQ(status.uid, 1234U);
  EXPECT_EQ(status.gid, 0U);
  const Place file{kWritable, {"file"}};
  EXPECT_EQ(error_of(SetStatus{.file = file, .uid = 1234, .gid = 0}), 0);
  EXPECT_EQ(error_of(SetStatus{.file = file, .uid = 0}), EPERM);
}

TEST_F(GoferServer, ListsOnlyWhatOthersMayListInAPublicExport) {
  for (const char* name : {"export", "export/dir/file"})
    ASSERT_EQ(chmod(path(name).c_str(), 0755), 0);
  ASSERT_EQ(chmod(path("export/dir").c_str(), 0711), 0);
  serve({{.path = path("export"), .public_only = true}});
  EXPECT_EQ(error_of(List{{0, {}}}), 0);
  EXPECT_EQ(error_of(List{{0, {"dir"}}}), EACCES);
  EXPECT_EQ(error_of(GetStatus{{0, {"dir", "file"}}}), 0);
}

TEST_F(GoferServer, HangsUpOnAMalformedRequest) {
  serve_both();
  EXPECT_EQ(error_of(Lookup{top(std::string(kMaxRequestSize, 'n'))}), EIO);
  thread_.join();
  EXPECT_TRUE(served_.failed_with(EBADMSG));
}

TEST_F(GoferServer, HangsUpOnADescriptor) {
  Channel channel = start_with({});
  ASSERT_TRUE(channel.receive().ok());
  const UniqueFd smuggled = locate(path("outside"));
  ASSERT_TRUE(channel.send(wire::encode(Request(GetUsage{})), std::array{smuggled.get()}).ok());
  EXPECT_TRUE(channel.receive().failed_with(EPIPE));
}

}  // namespace
}  // namespace cordon::gofer
