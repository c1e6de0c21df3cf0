#include "tests/unit/net/sites_flow.h"

namespace cordon::gateway {
namespace {

using namespace std::string_literals;

class OtherProtocols : public SiteFlow {
 protected:
  // Each of the guest's turns must pass in full before the server takes its own.
  void converse(std::initializer_list<std::string> guest_then_server) {
    reconnect();
    bool is_guest = true;
    for (const std::string& turn : guest_then_server) {
      if (is_guest) {
        EXPECT_TRUE(passes(turn)) << testing::PrintToString(turn);
      } else {
        server_sends(turn);
      }
      is_guest = !is_guest;
    }
    EXPECT_TRUE(check_.is_over());
  }
};
INSTANTIATE_TEST_SUITE_P(InPieces, OtherProtocols, kPieceSizes);

TEST_P(OtherProtocols, Ssh) {
  converse({"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n", "SSH-2.0-server\r\n", "\0\0\5\xdc\4\x14"s});
  converse({"", "SSH-2.0-server\r\n", "SSH-2.0-client\r\n"});
}

TEST_P(OtherProtocols, PostgreSql) {
  converse({"\0\0\0\x08\x04\xd2\x16\x2f"s, "N", "\0\0\0\x10\0\3\0\0user\0a\0\0"s});
}

TEST_P(OtherProtocols, Redis) {
  converse({"GET key\r\n", "$-1\r\n", "GET other\r\n", "$-1\r\n", "PING\r\n"});
  converse({"GET user:1\r\n", "$-1\r\n", "*1\r\n$4\r\nPING\r\n"});
  converse({"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$14\r\nGET / HTTP/1.1\r\n"});
}

TEST_P(OtherProtocols, KeyThatLooksLikeAPathPassesButIsWatched) {
  EXPECT_TRUE(passes("GET /a/key\r\nPING\r\n*1\r\n$4\r\nPING\r\n"));
  EXPECT_FALSE(check_.is_over());
}

TEST_P(OtherProtocols, Stomp) { converse({"CONNECT\naccept-version:1.2\nhost:/\n\n\0"s}); }

TEST_P(OtherProtocols, Nats) {
  converse({"", "INFO {}\r\n", "CONNECT {\"name\":\"nats://x\"}\r\nPING\r\n"});
}

// Its size and the number of its request, both with the low byte first, may look like a record.
TEST_P(OtherProtocols, MongoDb) {
  for (int size = 32; size < 1024; ++size) {
    for (const char number : {'\0', '\1', '\2'}) {
      const std::string header{static_cast<char>(size), static_cast<char>(size >> 8), 0, 0, number};
      converse({header + "\0\0\0\0\0\0\0\xdd\7\0\0"s});
    }
  }
}

TEST_P(OtherProtocols, Memcached) {
  converse({"get page\r\n", "END\r\n", "set page 0 0 15\r\nHost: evil.test\r\n"});
}

TEST_P(OtherProtocols, Smtp) {
  converse({"", "220 mail.test ESMTP\r\n", "EHLO guest\r\n", "250 ok\r\n", "STARTTLS\r\n"});
}

// The client starts with the size of its packet, the low byte first, which may be anything.
TEST_P(OtherProtocols, MySql) {
  for (int size = 32; size < 1024; ++size) {
    const std::string header{static_cast<char>(size), static_cast<char>(size >> 8), 0, 1};
    converse({"", "\x4a\0\0\0\x0a"s + "8.0.36", header + "\x8d\xa6\x0f\0\0\0\0\1"s});
  }
}

TEST_P(OtherProtocols, Git) {
  converse({"002cgit-upload-pack /repo.git\0host=good.test\0"s, "0000", "0014command=ls-refs\n"});
}

TEST_P(OtherProtocols, WordsWithNoLineEndPass) {
  for (const char* words : {"hello", "ping", "p", "get this", "PING", "HELLO there"}) {
    reconnect();
    EXPECT_TRUE(passes(words)) << words;
  }
}

TEST_P(OtherProtocols, EndlessLinePasses) {
  EXPECT_TRUE(passes(std::string(3 * SiteCheck::kMaxHeld, 'a')));
}

TEST_P(OtherProtocols, WhatWasUndecidedPassesAtTheEnd) {
  for (const char* bytes : {"GE", "GET key", "\x16"}) {
    reconnect();
    guest_sends(bytes);
    guest_ends();
    EXPECT_EQ(delivered_, bytes);
    EXPECT_EQ(refused_, std::nullopt);
  }
}

TEST_P(OtherProtocols, GreetingDoesNotEndTheCheck) {
  server_sends("\0\0\0\4\0\0\0\0\0"s);  // HTTP/2's settings.
  EXPECT_TRUE(is_refused("PRI * HTTP/2.0\r\n", ""));
}

}  // namespace
}  // namespace cordon::gateway
