// What the launcher will hand to the sentry, and what it will believe.

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <gtest/gtest.h>

#include "platform/base/host_io.h"
#include "tools/cordon/sandbox/handles.h"
#include "tools/cordon/sandbox/ledger.h"

namespace cordon::sandbox {
namespace {

using namespace control;
using Kind = Stream::Kind;

TEST(Ledger, AcceptsEventsOnlyForOpenCommands) {
  Ledger ledger;
  EXPECT_FALSE(ledger.accept(Exited{CommandId{1}}));
  const CommandId id = ledger.add_command(false);
  EXPECT_TRUE(ledger.accept(Stopped{id, SIGTSTP}));
  EXPECT_TRUE(ledger.accept(Continued{id}));
  EXPECT_TRUE(ledger.accept(Exited{id, 3}));
  EXPECT_FALSE(ledger.accept(Exited{id, 3}));
  EXPECT_FALSE(ledger.accept(Continued{id}));
  EXPECT_FALSE(ledger.accept(Refused{id, "late"}));
}

TEST(Ledger, RejectsNumbersOutOfRange) {
  Ledger ledger;
  const CommandId id = ledger.add_command(true);
  EXPECT_FALSE(ledger.accept(Stopped{id, SIGKILL}));
  EXPECT_FALSE(ledger.accept(Exited{id, 256}));
  EXPECT_FALSE(ledger.accept(Exited{id, 0, 65}));
  EXPECT_FALSE(ledger.accept(Refused{id, "", 0}));
  EXPECT_FALSE(ledger.accept(Refused{id, "", -1}));
  EXPECT_FALSE(ledger.accept(TerminalWanted{id, TerminalWanted::Use{9}}));
  EXPECT_TRUE(ledger.accept(TerminalWanted{id}));
  EXPECT_FALSE(ledger.accept(TerminalWanted{ledger.add_command(false)}));
}

TEST(Ledger, OnlyAHeldCommandIsReadyAndOnlyOnce) {
  Ledger ledger;
  EXPECT_FALSE(ledger.accept(Ready{ledger.add_command(false)}));
  const CommandId held = ledger.add_command(false, true);
  EXPECT_TRUE(ledger.accept(Ready{held}));
  EXPECT_FALSE(ledger.accept(Ready{held}));
  const CommandId ended = ledger.add_command(false, true);
  EXPECT_TRUE(ledger.accept(Exited{ended}));
  EXPECT_FALSE(ledger.accept(Ready{ended}));
}

TEST(Ledger, HoldsAListOfProcessesToTheQuestion) {
  const ContainerId container{1};
  const Processes sound{container, {{1, 0, 0, "sh"}}};
  Ledger ledger;
  EXPECT_FALSE(ledger.accept(sound));
  ledger.add_question(ListProcesses{container});
  EXPECT_FALSE(ledger.accept(Processes{ContainerId{2}}));
  EXPECT_FALSE(ledger.accept(Processes{container, {{-1, 0, 0, "sh"}}}));
  EXPECT_FALSE(ledger.accept(Processes{container, {{1, 0, 0, std::string(16, 'x')}}}));
  EXPECT_TRUE(ledger.accept(sound));
  EXPECT_FALSE(ledger.accept(sound));
}

TEST(Ledger, HoldsChangesToTheQuestion) {
  const ContainerId container{1};
  const auto naming = [&](std::string path) {
    return Changes{container, {{1, {{Change::Kind::kAdded, std::move(path)}}}}};
  };
  Ledger ledger;
  EXPECT_FALSE(ledger.accept(naming("file")));
  ledger.add_question({container, {"/work"}, 10, 1});
  EXPECT_FALSE(ledger.accept(Changes{container}));
  EXPECT_FALSE(ledger.accept(Changes{container, {{11}}}));
  EXPECT_FALSE(ledger.accept(Changes{container, {{2, {{}, {}}}}}));
  for (const char* path : {"/file", "..", "a/../../b"}) EXPECT_FALSE(ledger.accept(naming(path)));
  EXPECT_TRUE(ledger.accept(naming("a/..b")));
  EXPECT_FALSE(ledger.accept(naming("a/..b")));
}

TEST(Ledger, HearsOnlyOnceThatTheOutsideIsWanted) {
  Ledger ledger;
  EXPECT_TRUE(ledger.accept(OutsideWanted{}));
  EXPECT_FALSE(ledger.accept(OutsideWanted{}));
}

TEST(ReportLedger, RejectsNumbersOutOfRange) {
  const auto accepts = [](gateway::Report report) { return ReportLedger().accept(report); };
  EXPECT_TRUE(accepts(gateway::Refusal{gateway::Refusal::Reason::kUnusable, net::Protocol::kPing}));
  EXPECT_FALSE(accepts(gateway::Refusal{gateway::Refusal::Reason{99}}));
  EXPECT_FALSE(accepts(gateway::Refusal{.protocol = net::Protocol{3}}));
}

TEST(ReportLedger, BoundsTheNumberOfReportsAndTheirLength) {
  ReportLedger ledger;
  for (size_t count = 0; count < gateway::kMaxReports; ++count) {
    gateway::Report report = gateway::Refusal{.site = std::string(10'000, 'x')};
    ASSERT_TRUE(ledger.accept(report));
    EXPECT_EQ(std::get<gateway::Refusal>(report).site, std::string(255, 'x') + "...");
  }
  gateway::Report one_more = gateway::Trouble{};
  EXPECT_FALSE(ledger.accept(one_more));
}

bool accepts(Kind kind, int fd) {
  Spawn request;
  return describe_stdio({.streams = {{kind, fd}}}, request).ok();
}

TEST(Handles, AStreamIsARegularFileOrANonBlockingPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  ASSERT_EQ(fcntl(reader.get(), F_SETFL, O_NONBLOCK), 0);
  EXPECT_TRUE(accepts(Kind::kHostPipe, reader.get()));
  EXPECT_FALSE(accepts(Kind::kHostPipe, writer.get()));
  EXPECT_FALSE(accepts(Kind::kHostFile, reader.get()));

  for (const char* path : {"/", "/dev/null"}) {
    const UniqueFd other(open(path, O_RDONLY | O_NONBLOCK));
    EXPECT_FALSE(accepts(Kind::kHostFile, other.get())) << path;
    EXPECT_FALSE(accepts(Kind::kHostPipe, other.get())) << path;
  }
}

TEST(Handles, OneDescriptorIsOneOpenFile) {
  const UniqueFd file = host::create_memory_file(0).take();
  ASSERT_EQ(fcntl(file.get(), F_SETFL, O_APPEND), 0);
  Spawn request;
  const auto handles = describe_stdio(
      {.streams = {{Kind::kClosed}, {Kind::kHostFile, file.get()}, {Kind::kHostFile, file.get()}}},
      request);
  EXPECT_EQ(*handles, std::vector{file.get()});
  EXPECT_EQ(request.streams[1], (Stream{Kind::kHostFile, O_RDWR | O_APPEND, 0}));
  EXPECT_EQ(request.streams[2], request.streams[1]);
}

TEST(Handles, ATerminalsSocketCannotBeOneThatSendsToAddresses) {
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends.data()), 0);
    const UniqueFd near(ends[0]);
    const UniqueFd far(ends[1]);
    Spawn request;
    EXPECT_EQ(describe_stdio({.terminal = Terminal{}, .terminal_socket = far.get()}, request).ok(),
              type == SOCK_STREAM);
  }
}

}  // namespace
}  // namespace cordon::sandbox
