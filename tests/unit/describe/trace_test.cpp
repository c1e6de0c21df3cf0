// --strace's lines, for calls that are only pretended, over a memory of the test's own.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <random>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "platform/base/log.h"
#include "sentry/control/protocol.h"
#include "sentry/kernel/blocking.h"
#include "sentry/trace/call.h"

namespace cordon::trace {
namespace {

using nlohmann::json;
using testing::EndsWith;
using testing::HasSubstr;
using Words = std::vector<uint64_t>;
using namespace std::string_view_literals;

const describe::Catalog& catalog() {
  static const describe::Catalog kCatalog;
  return kCatalog;
}

class Trace : public testing::Test {
 protected:
  static constexpr uint64_t kBase = 0x10000;

  void store(uint64_t address, Bytes bytes) {
    copy_bytes(MutableBytes(memory).subspan(address - kBase), bytes);
  }
  uint64_t put_bytes(Bytes bytes) {
    store(next, bytes);
    return std::exchange(next, next + (bytes.size() + 16) / 16 * 16);
  }
  uint64_t put(std::string_view text) { return put_bytes(text_bytes(text)); }
  uint64_t put_words(const Words& words) { return put_bytes(std::as_bytes(std::span(words))); }
  template <class T>
  uint64_t put_object(const T& object) {
    return put_bytes(std::as_bytes(std::span(&object, 1)));
  }

  // `act` does to the memory what the kernel would.
  Record record(
      std::string_view name, const sentry::SyscallArguments& arguments,
      const Result<uint64_t>& result, const std::function<void()>& act = [] {}) {
    const auto read = [this](uint64_t address, MutableBytes into) -> size_t {
      ++reads;
      if (address < kBase || address - kBase > memory.size()) return 0;
      return copy_bytes(into, Bytes(memory).subspan(address - kBase));
    };
    TracedCall call(catalog(), catalog().find_call(name)->number, arguments, read);
    act();
    call.finish(result, read);
    return call.record;
  }
  std::string line(
      std::string_view name, const sentry::SyscallArguments& arguments,
      const Result<uint64_t>& result = 0UL, const std::function<void()>& act = [] {}) {
    return to_text(record(name, arguments, result, act)).substr("[0] "sv.size());
  }

  std::vector<std::byte> memory = std::vector<std::byte>(0x10000);
  uint64_t next = kBase;
  size_t reads = 0;
};

constexpr auto kHere = static_cast<uint64_t>(AT_FDCWD);

TEST_F(Trace, NamesFlagsResultsAndErrors) {
  EXPECT_EQ(line("openat", {kHere, put("a\n\"\xff"), O_RDWR | O_CREAT, 0644}, Errno{ENOENT}),
            R"(openat(AT_FDCWD, "a\n\"\xff", O_RDWR|O_CREAT, 0644) = -1 ENOENT)");
  EXPECT_EQ(line("fcntl", {3, F_GETFL, 77}, 0x8002UL),
            "fcntl(3, F_GETFL) = 32770 (O_RDWR|O_LARGEFILE)");
  EXPECT_EQ(line("brk", {0}, 0x5000UL), "brk(NULL) = 0x5000");
  EXPECT_EQ(line("pause", {}, sentry::kInterruptedOnce), "pause() = ? (interrupted)");
}

TEST_F(Trace, ShowsInputsAsTheyWereBefore) {
  const uint64_t text = put("old");
  EXPECT_EQ(line("write", {1, text, 3}, 3UL, [&] { store(text, text_bytes("new")); }),
            R"(write(1, "old", 3) = 3)");
}

TEST_F(Trace, ShowsOutputsOnlyOnSuccessAndCutToTheResult) {
  const uint64_t buffer = put("stale");
  EXPECT_EQ(line("read", {0, buffer, 5}, 2UL, [&] { store(buffer, text_bytes("hi")); }),
            R"(read(0, "hi", 5) = 2)");
  EXPECT_EQ(line("read", {0, buffer, 5}, Errno{EAGAIN}), "read(0, 0x10000, 5) = -1 EAGAIN");
  EXPECT_EQ(line("readv", {0, put_words({put("abc"), 3, put("def"), 3}), 2}, 4UL),
            R"(readv(0, [{base="abc", size=3}, {base="d", size=3}], 2) = 4)");
  EXPECT_EQ(line("getgroups", {8, put_object(std::array{5, 6, 7})}, 2UL),
            "getgroups(8, [5, 6]) = 2");
}

TEST_F(Trace, ShowsWhatIsWrittenOnlySometimesOnlyThen) {
  const uint64_t time = put_words({1, 2});
  EXPECT_THAT(line("nanosleep", {time, time}), EndsWith("}, 0x10000) = 0"));
  EXPECT_THAT(line("nanosleep", {time, time}, sentry::kResumeLater),
              EndsWith("}, {seconds=1, nanoseconds=2}) = ? (interrupted)"));
  EXPECT_EQ(line("wait4", {5, time, 1, 0}), "wait4(5, 0x10000, WNOHANG, NULL) = 0");
}

TEST_F(Trace, ShowsBothSidesOfWhatChanges) {
  const uint64_t set = put_words({0b11000});
  EXPECT_EQ(line("select", {5, set}, 1UL, [&] { store(set, bytes_of(0b10000)); }),
            "select(5, [3 4] => [4], NULL, NULL, NULL) = 1");
}

TEST_F(Trace, DecodesSocketAddresses) {
  const sockaddr_in four{AF_INET, htons(80), {htonl(0x0a000102)}, {}};
  EXPECT_EQ(line("connect", {3, put_object(four), sizeof four}),
            "connect(3, {family=AF_INET, port=80, address=10.0.1.2}, 16) = 0");
  const sockaddr_in6 six{AF_INET6, htons(443), 0, in6addr_loopback, 0};
  EXPECT_THAT(line("bind", {3, put_object(six), sizeof six}),
              HasSubstr("port=443, flow=0, address=::1"));
  const sockaddr_un path{AF_UNIX, "/run/s\0junk"};
  EXPECT_THAT(line("bind", {3, put_object(path), sizeof path}), HasSubstr(R"(name="/run/s"})"));
  EXPECT_THAT(line("bind", {3, put("\1\0\0a\0bc"sv), 6}), HasSubstr(R"(name="\x00a\x00b"})"));
}

TEST_F(Trace, ShowsNoMoreOfAnAddressThanThereWasRoomFor) {
  const uint64_t address = put_object(sockaddr_in{AF_INET, htons(80), {1}, {}});
  const uint64_t room = put_object(4);
  EXPECT_EQ(line("getsockname", {3, address, room}, 0UL, [&] { store(room, bytes_of(16)); }),
            "getsockname(3, {family=AF_INET, port=80}, [4] => [16]) = 0");
}

TEST_F(Trace, IdsHaveNoSignButForMinusOne) {
  EXPECT_EQ(line("setreuid", {3'000'000'000, UINT32_MAX}, 0UL), "setreuid(3000000000, -1) = 0");
}

TEST_F(Trace, DecodesMessagesWithTheirControlMessages) {
  const uint64_t rights = uint64_t{SCM_RIGHTS} << 32 | SOL_SOCKET;
  const uint64_t credentials = uint64_t{SCM_CREDENTIALS} << 32 | SOL_SOCKET;
  const uint64_t control = put_words({20, rights, 7, 28, credentials, 9, 0});
  const uint64_t header = put_words({0, 0, put_words({put("hello"), 5}), 1, control, 56, 0});
  EXPECT_EQ(line("recvmsg", {3, header, 0}, 2UL),
            R"(recvmsg(3, {name=NULL, name_size=0, iovecs=[{base="he", size=5}], iovec_count=1, )"
            "control=[{size=20, level=SOL_SOCKET, type=SCM_RIGHTS, fds=[7]}, {size=28, "
            "level=SOL_SOCKET, type=SCM_CREDENTIALS, pid=9, uid=0, gid=0}], control_size=56, "
            "flags=0}, 0) = 2");
}

TEST_F(Trace, CutsEachMessageOfABatchToItsOwnLength) {
  const uint64_t iovec = put_words({put("hello"), 5});
  Words batch;
  for (const uint64_t length : {1U, 4U, 5U})
    batch.insert(batch.end(), {0, 0, iovec, 1, 0, 0, 0, length});
  const json messages = json::parse(
      to_json(record("recvmmsg", {3, put_words(batch), 3}, 2UL)))["outputs"]["messages"];
  ASSERT_EQ(messages.size(), 2U);
  EXPECT_EQ(messages[0]["header"]["iovecs"][0]["base"], "h");
  EXPECT_EQ(messages[1]["header"]["iovecs"][0]["base"], "hell");
}

TEST_F(Trace, NamesSignalsInSets) {
  const uint64_t two = 1U << (SIGINT - 1) | 1U << (SIGCHLD - 1);
  EXPECT_EQ(line("rt_sigprocmask", {SIG_BLOCK, put_words({two}), put_words({~two}), 8}),
            "rt_sigprocmask(SIG_BLOCK, [SIGINT SIGCHLD], ~[SIGINT SIGCHLD], 8) = 0");
}

TEST_F(Trace, ShowsArgumentsButNotTheEnvironment) {
  const uint64_t environment = put_words({kBase + 32, 0});
  ASSERT_EQ(put("KEY=secret"), kBase + 32);
  EXPECT_EQ(line("execve", {put("/bin/ls"), put_words({put("ls"), 8, put(""), 0}), environment}),
            R"(execve("/bin/ls", ["ls", 0x8, ""], 0x10000) = 0)");
}

TEST_F(Trace, MarksWhatItCuts) {
  EXPECT_EQ(line("write", {1, put(std::string(300, 'x')), 300}),
            "write(1, \"" + std::string(256, 'x') + "\"..., 300) = 0");
  const uint64_t many = put_words(Words(100, put("a")));
  const json call = json::parse(to_json(record("execve", {0, many, 0}, 0UL)));
  EXPECT_EQ(call["arguments"]["arguments"].size(), 64U);
  EXPECT_EQ(call["truncated"], json::array({"arguments"}));
  store(kBase + memory.size() - 2, text_bytes("ab"));
  EXPECT_EQ(line("chdir", {kBase + memory.size() - 2}), R"(chdir("ab"...) = 0)");
}

TEST_F(Trace, JsonHasTheDocumentedFields) {
  Record call = record("read", {3, put("hi"), 9}, 2UL);
  call.time = Duration::microseconds(1'700'000'000'000'042);
  call.elapsed = Duration::milliseconds(2);
  call.pid = 5;
  call.tid = 6;
  EXPECT_EQ(to_json(call),
            R"({"time":"2023-11-14T22:13:20.000042Z","event":"call","pid":5,"tid":6,"call":"read",)"
            R"("number":0,"arguments":{"fd":3,"buffer":{"address":"0x10000"},"size":9},)"
            R"("outputs":{"buffer":"hi"},"result":2,"microseconds":2000})");
}

std::string unescaped(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const bool is_hex = text.starts_with("\\x");
    bytes += is_hex ? static_cast<char>(std::stoi(std::string(text.substr(2, 2)), nullptr, 16))
                    : text[0];
    text.remove_prefix(is_hex ? 4 : text[0] == '\\' ? 2 : 1);
  }
  return bytes;
}

TEST_F(Trace, JsonLosesNoByte) {
  std::string path = "\\xff \xc3\xa9 \xc2\x9b \xe2\x80\xae \xed\xa0\x80 ";
  for (int byte = 1; byte < 256; ++byte) path += static_cast<char>(byte);
  const json call = json::parse(to_json(record("chdir", {put(path)}, 0UL)));
  EXPECT_THAT(call["arguments"]["path"].get<std::string>(), HasSubstr(" \xc3\xa9 "));
  EXPECT_EQ(unescaped(call["arguments"]["path"].get<std::string>()), path);
}

// Each word is a pointer to more such words, or a length.
TEST_F(Trace, StaysWithinBoundsWhateverTheMemoryHolds) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the same each time
  const auto word = [&] {
    const std::array<uint64_t, 4> choices{kBase + random() % 4096 * 8, kBase, random() % 200,
                                          random()};
    return choices.at(random() % choices.size());
  };
  for (uint64_t at = 0; at < memory.size(); at += 8) store(kBase + at, bytes_of(word()));
  const auto check = [&](const describe::Call& call, const describe::Signature& signature) {
    sentry::SyscallArguments arguments{};
    for (size_t index = 0; index < signature.parameters.size(); ++index) {
      const describe::Type& type = *signature.parameters[index].type;
      const bool is_fixed = type.meaning == describe::Type::Meaning::kFixed;
      arguments.at(index) = is_fixed ? type.constants[0].value : word();
    }
    reads = 0;
    const Record traced = record(call.name, arguments, word());
    EXPECT_LT(reads, 1000U) << call.name;
    EXPECT_TRUE(json::accept(to_json(traced))) << to_json(traced);
    for (const std::string& text : {to_text(traced), to_json(traced)}) {
      EXPECT_EQ(printable(text), text);
      EXPECT_LE(text.size(), control::Tracing::kMaxLine) << call.name;
    }
  };
  for (const auto& [number, call] : catalog().calls()) {
    for (int round = 0; round < 8; ++round) check(call, call.usual);
    for (const describe::Signature& variant : call.variants) check(call, variant);
  }
}

TEST_F(Trace, SpendsNoMoreThanItsBudgetOnNestedArrays) {
  const uint64_t data = put(std::string(300, '\xff'));
  Words iovecs;
  for (int count = 0; count < 200; ++count) iovecs.insert(iovecs.end(), {data, 300});
  const uint64_t list = put_words(iovecs);
  Words batch;
  for (int count = 0; count < 200; ++count)
    batch.insert(batch.end(), {0, 0, list, 200, 0, 0, 0, 0});
  const Record traced = record("sendmmsg", {3, put_words(batch), 200}, Errno{EBADF});
  EXPECT_LT(to_json(traced).size(), Decoder::kBudget + 512);
  EXPECT_THAT(to_text(traced), EndsWith("...], 200, 0) = -1 EBADF"));
}

}  // namespace
}  // namespace cordon::trace
