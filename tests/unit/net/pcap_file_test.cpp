// What the launcher makes of a sentry's word about packets.
#include "tools/cordon/cli/pcap_file.h"

#include <sys/mman.h>

#include <gtest/gtest.h>

#include "platform/base/host_io.h"

namespace cordon::cli {
namespace {

constexpr size_t kFileHeaderSize = 24;
constexpr size_t kPacketHeaderSize = 16;
constexpr Duration kNow = Duration::seconds(1000);

class PcapFileTest : public testing::Test {
 protected:
  PcapFileTest() { output_->begin(); }

  Result<void> add(Duration time, std::string_view front, size_t size) {
    std::string message(as_text(bytes_of(time.in_nanoseconds())));
    message.append(front).resize(sizeof(int64_t) + size);
    return file_.add(text_bytes(message), kNow);
  }
  Result<void> add_ip4(Duration time = kNow) { return add(time, {"\x45\0\0\x14", 4}, 20); }

  [[nodiscard]] size_t size() const { return host::status(memory_.get())->st_size; }
  [[nodiscard]] uint32_t seconds_of(size_t index) const {
    uint32_t seconds = 0;
    const size_t offset = kFileHeaderSize + index * (kPacketHeaderSize + 20);
    host::read_at(memory_.get(), mutable_bytes_of(seconds), offset).take();
    return seconds;
  }

  UniqueFd memory_{memfd_create("capture", 0)};
  std::unique_ptr<OutputFile> output_ =
      OutputFile::open({.path = "/dev/fd/" + std::to_string(memory_.get()), .limit = 200}).take();
  PcapFile file_{*output_};
};

TEST_F(PcapFileTest, TakesOnlyWholeIpPackets) {
  EXPECT_TRUE(file_.add(text_bytes("short"), kNow).failed_with(EBADMSG));
  EXPECT_TRUE(add(kNow, "", 0).failed_with(EBADMSG));
  EXPECT_TRUE(add(kNow, {"\x45\0\0\x04", 4}, 4).failed_with(EBADMSG));
  EXPECT_TRUE(add(kNow, {"\x45\0\0\x14", 4}, 21).failed_with(EBADMSG));
  EXPECT_TRUE(add(kNow, {"\x55\0\0\x14", 4}, 20).failed_with(EBADMSG));
  EXPECT_TRUE(add(kNow, {"\x60\0\0\0\xff\xff", 6}, 40 + UINT16_MAX).failed_with(EBADMSG));
  EXPECT_EQ(size(), kFileHeaderSize);
  EXPECT_TRUE(add(kNow, {"\x60\0\0\0\0\x01", 6}, 41).ok());
  EXPECT_EQ(size(), kFileHeaderSize + kPacketHeaderSize + 41);
}

TEST_F(PcapFileTest, TimeGoesNeitherBackNorAhead) {
  for (const int64_t seconds : {-5, 900, 800, 2000}) add_ip4(Duration::seconds(seconds)).take();
  EXPECT_EQ((std::array{seconds_of(0), seconds_of(1), seconds_of(2), seconds_of(3)}),
            (std::array{0U, 900U, 900U, 1000U}));
}

TEST_F(PcapFileTest, StopsAtTheLastPacketThatFits) {
  for (int count = 0; count < 4; ++count) add_ip4().take();
  EXPECT_TRUE(add_ip4().failed_with(ERANGE));
  EXPECT_EQ(size(), kFileHeaderSize + 4 * (kPacketHeaderSize + 20));
}

}  // namespace
}  // namespace cordon::cli
