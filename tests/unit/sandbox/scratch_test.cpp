#include "tools/cordon/sandbox/scratch.h"

#include <unistd.h>

#include <gtest/gtest.h>

#include "platform/base/host_io.h"
#include "platform/base/wire.h"

namespace cordon::sandbox {
namespace {

TEST(ScratchServer, GivesNamelessFilesOrTheReasonWhyNot) {
  std::string directory = testing::TempDir() + "scratch-XXXXXX";
  ASSERT_NE(mkdtemp(directory.data()), nullptr);
  auto ends = Channel::create_pair().take();
  ScratchServer server(directory, std::move(ends.first));
  const auto ask = [&] {
    EXPECT_TRUE(ends.second.send({}).ok());
    EXPECT_TRUE(server.serve().ok());
    return ends.second.receive().take();
  };

  const Channel::Message given = ask();
  ASSERT_EQ(given.fds.size(), 1);
  EXPECT_TRUE(host::write(given.fds[0].get(), text_bytes("data")).ok());
  ASSERT_EQ(rmdir(directory.c_str()), 0) << "the file has a name";

  const Channel::Message refused = ask();
  EXPECT_TRUE(refused.fds.empty());
  EXPECT_EQ(*wire::decode<int>(refused.bytes), ENOENT);

  ASSERT_TRUE(ends.second.send(text_bytes("../name")).ok());
  EXPECT_TRUE(server.serve().failed_with(EBADMSG));
}

}  // namespace
}  // namespace cordon::sandbox
