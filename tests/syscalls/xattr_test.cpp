// Extended attributes, on file systems that have them.

#include <sys/xattr.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/newer_calls.h"

namespace cordon::conformance {
namespace {

void need_xattrs() {
  write_file("probe");
  need(sys(SYS_setxattr, "probe", "user.a", "", 0, 0) != -EOPNOTSUPP, "extended attributes");
}

std::string value_of(const std::string& path, const std::string& name) {
  std::string value(64, '\0');
  value.resize(must(sys(SYS_getxattr, path, name, value.data(), value.size())));
  return value;
}

TEST(Xattr, IsSetReplacedListedAndRemoved) {
  need_xattrs();
  const int fd = make_file("file");
  const std::string binary("a\0b", 3);
  EXPECT_THAT(sys(SYS_fsetxattr, fd, "user.name", "old", 3, XATTR_CREATE), Returns(0));
  EXPECT_THAT(sys(SYS_fsetxattr, fd, "user.name", "old", 3, XATTR_CREATE), FailsWith(EEXIST));
  EXPECT_THAT(sys(SYS_fsetxattr, fd, "user.name", binary, 3, XATTR_REPLACE), Returns(0));
  must(sys(SYS_rename, "file", "other"));
  EXPECT_EQ(value_of("other", "user.name"), binary);
  char text[256] = {};
  EXPECT_THAT(sys(SYS_fgetxattr, fd, "user.name", nullptr, 0), Returns(3));
  EXPECT_THAT(sys(SYS_fgetxattr, fd, "user.name", text, 2), FailsWith(ERANGE));
  const std::string names(text, must(sys(SYS_flistxattr, fd, text, sizeof text)));
  EXPECT_NE(names.find(std::string("user.name\0", 10)), std::string::npos);
  EXPECT_THAT(sys(SYS_fremovexattr, fd, "user.name"), Returns(0));
  EXPECT_THAT(sys(SYS_fgetxattr, fd, "user.name", nullptr, 0), FailsWith(ENODATA));
}

TEST(Xattr, FollowsThePermissionsOfItsKind) {
  need_xattrs();
  drop_capabilities();
  write_file("file", "", 0400);
  must(sys(SYS_symlink, "file", "link"));
  EXPECT_THAT(sys(SYS_setxattr, "file", "user.a", "x", 1, 0), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_lsetxattr, "link", "user.a", "x", 1, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_setxattr, "probe", "trusted.a", "x", 1, 0), FailsWith(EPERM));
  EXPECT_THAT(sys(SYS_getxattr, "probe", "trusted.a", nullptr, 0), FailsWith(ENODATA));
  EXPECT_THAT(sys(SYS_setxattr, "probe", "unknown.a", "x", 1, 0), FailsWith(EOPNOTSUPP));
}

TEST(Xattr, IsReachedFromADirectory) {
  need_call(SYS_listxattrat);
  need_xattrs();
  make_directory("directory");
  const int fd = open_file("directory");
  char text[8] = "new";
  const uint64_t arguments[] = {reinterpret_cast<uint64_t>(text), 3};
  EXPECT_THAT(sys(SYS_setxattrat, fd, "", AT_EMPTY_PATH, "user.a", arguments, sizeof arguments),
              Returns(0));
  text[0] = 0;
  EXPECT_THAT(sys(SYS_getxattrat, fd, ".", 0, "user.a", arguments, sizeof arguments), Returns(3));
  EXPECT_STREQ(text, "new");
  EXPECT_GE(sys(SYS_listxattrat, AT_FDCWD, "directory", 0, nullptr, 0), 7);
  EXPECT_THAT(sys(SYS_removexattrat, fd, ".", 0, "user.a"), Returns(0));
  EXPECT_THAT(sys(SYS_removexattrat, fd, ".", 0, "user.a"), FailsWith(ENODATA));
}

}  // namespace
}  // namespace cordon::conformance
