#include "sentry/tty/line_discipline.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>

#include <gmock/gmock.h>

namespace cordon::sentry {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class Discipline : public testing::Test {
 protected:
  void change(uint32_t Termios::*flags, uint32_t set, uint32_t clear = 0) {
    Termios settings = tty.settings();
    settings.*flags = (settings.*flags & ~clear) | set;
    tty.configure(settings);
  }
  void local(uint32_t set, uint32_t clear = 0) { change(&Termios::local_flags, set, clear); }
  void input(uint32_t set, uint32_t clear = 0) { change(&Termios::input_flags, set, clear); }
  void output(uint32_t set, uint32_t clear = 0) { change(&Termios::output_flags, set, clear); }
  void bind(size_t function, char key) {
    Termios settings = tty.settings();
    settings.characters[function] = static_cast<uint8_t>(key);
    tty.configure(settings);
  }

  size_t type(std::string_view keys) { return tty.type(text_bytes(keys)); }
  size_t write(std::string_view text) { return tty.write(text_bytes(text)); }

  std::string read(size_t size = 8192) {
    std::string text(size, '\0');
    text.resize(tty.read(std::as_writable_bytes(std::span(text))));
    return text;
  }
  // What each read gives, until one would wait.
  std::vector<std::string> reads() {
    std::vector<std::string> all;
    while (tty.has_input()) all.push_back(read());
    return all;
  }
  std::string screen() {
    std::string text(tty.output_size(), '\0');
    tty.take_output(std::as_writable_bytes(std::span(text)));
    return text;
  }
  std::string echo_of(std::string_view keys) {
    screen();
    type(keys);
    return screen();
  }
  std::string shown(std::string_view text) {
    write(text);
    return screen();
  }

  std::vector<int> signals;
  LineDiscipline tty{[this](Signal signal) { signals.push_back(signal.number()); }};
};

TEST_F(Discipline, InputComesALineAtATime) {
  EXPECT_EQ(echo_of("one\rtwo\nthr"), "one\r\ntwo\r\nthr");
  EXPECT_EQ(tty.input_size(), 8);
  EXPECT_EQ(read(2), "on");
  EXPECT_THAT(reads(), ElementsAre("e\n", "two\n"));
}

TEST_F(Discipline, EndOfFileEndsALineAndIsNotRead) {
  EXPECT_EQ(echo_of("ab\4\4"), "ab");
  EXPECT_EQ(tty.input_size(), 2);
  EXPECT_THAT(reads(), ElementsAre("ab", ""));
  type("cd\4");
  EXPECT_EQ(read(2), "cd");
  EXPECT_FALSE(tty.has_input());
}

TEST_F(Discipline, OtherLineEndsAreRead) {
  bind(VEOL, ';');
  bind(VEOL2, ',');
  type("a;b,c\0d\n"s);
  EXPECT_THAT(reads(), ElementsAre("a;", "b,", "c\0d\n"s));
}

TEST_F(Discipline, ErasingStopsAtTheStartOfTheLine) {
  type("a\nb\1");
  EXPECT_EQ(echo_of("\177"), "\b \b\b \b");
  EXPECT_EQ(echo_of("\177\177\25\27"), "\b \b");
  type("\n");
  EXPECT_THAT(reads(), ElementsAre("a\n", "\n"));
}

TEST_F(Discipline, WordEraseTakesPunctuationAndThenAWord) {
  type("cd /usr/my_lib/ \27\n");
  EXPECT_EQ(read(), "cd /usr/\n");
}

TEST_F(Discipline, ErasingATabCountsThePrompt) {
  write("$ ");
  type("a\tbc\t");
  EXPECT_EQ(echo_of("\177"), std::string(6, '\b'));
  type("\177\177");
  EXPECT_EQ(echo_of("\177"), std::string(5, '\b'));
}

TEST_F(Discipline, ErasesWholeCharactersOnlyInUtf8Mode) {
  type("a\xe2\x82\xac\177\n");
  input(IUTF8);
  EXPECT_EQ(echo_of("a\xe2\x82\xac\177\n"), "a\xe2\x82\xac\b \b\r\n");
  EXPECT_THAT(reads(), ElementsAre("a\xe2\x82\n", "a\n"));
}

TEST_F(Discipline, EachEchoModeShowsErasureInItsOwnWay) {
  EXPECT_EQ(echo_of("ab\25"), "ab\b \b\b \b");
  local(0, ECHOKE);
  EXPECT_EQ(echo_of("ab\25"), "ab^U\r\n");
  local(0, ECHOK | ECHOE);
  EXPECT_EQ(echo_of("ab\177\25"), "ab^?^U");
  local(ECHOPRT);
  EXPECT_EQ(echo_of("abc\177\177d\n"), "abc\\cb/d\r\n");
  local(ECHONL, ECHO);
  EXPECT_EQ(echo_of("ab\177\n"), "\r\n");
  EXPECT_THAT(reads(), ElementsAre("ad\n", "a\n"));
}

TEST_F(Discipline, LiteralNextDisarmsAnyKey) {
  EXPECT_EQ(echo_of("\26\3\26\r\26\23\n"), "^\b^C^\b^M^\b^S\r\n");
  EXPECT_EQ(read(), "\3\r\23\n");
  EXPECT_THAT(signals, IsEmpty());
}

TEST_F(Discipline, ReprintShowsTheUnfinishedLine) {
  type("done\nab\1");
  EXPECT_EQ(echo_of("\22"), "^R\r\nab^A");
}

TEST_F(Discipline, ExtendedKeysAreOrdinaryWithoutIexten) {
  local(0, IEXTEN);
  type("a\27\26\22\n");
  EXPECT_EQ(read(), "a\27\26\22\n");
}

TEST_F(Discipline, AnOverlongLineLosesItsEndButCanBeFinished) {
  EXPECT_EQ(type(std::string(5000, 'x') + "\n"), 5001);
  EXPECT_EQ(read(), std::string(4095, 'x') + "\n");
}

TEST_F(Discipline, UnreadInputSurvivesAChangeOfMode) {
  type("a\nb");
  local(0, ICANON);
  EXPECT_EQ(read(), "a\nb");
  type("c\nd");
  local(ICANON);
  type("\177e");
  EXPECT_THAT(reads(), ElementsAre("c\nd"));
}

TEST_F(Discipline, MapsInput) {
  local(0, ICANON);
  EXPECT_EQ(echo_of("\r\n"), "\r\n^J");
  EXPECT_EQ(read(), "\n\n");
  input(INLCR | IGNCR | IUCLC | PARMRK);
  type("A\r\n\xff");
  EXPECT_EQ(read(), "a\r\xff\xff");
  input(ISTRIP);
  type("\xe1");
  EXPECT_EQ(read(), "a");
}

TEST_F(Discipline, MapsOutput) {
  EXPECT_EQ(shown("a\tb\n"), "a\tb\r\n");
  output(XTABS | OLCUC | ONOCR);
  EXPECT_EQ(shown("\rab\b\tc\r"), "AB\b       C\r");
  output(OCRNL, ONLCR);
  EXPECT_EQ(shown("a\r\n"), "A\n\n");
  output(0, OPOST);
  EXPECT_EQ(shown("a\t\r\n"), "a\t\r\n");
}

TEST_F(Discipline, SignalKeysFlushUnlessToldNotTo) {
  EXPECT_EQ(echo_of("lost\n\3"), "^C");
  EXPECT_FALSE(tty.has_input());
  local(NOFLSH);
  EXPECT_EQ(echo_of("kept\34\32\n"), "kept^\\^Z\r\n");
  local(0, ISIG);
  type("\3\n");
  EXPECT_THAT(reads(), ElementsAre("kept\n", "\3\n"));
  EXPECT_THAT(signals, ElementsAre(SIGINT, SIGQUIT, SIGTSTP));
}

TEST_F(Discipline, StopKeyHoldsWritesAndEchoes) {
  write("before");
  type("\23ab");
  EXPECT_EQ(write("x"), 0);
  EXPECT_EQ(screen(), "before");
  EXPECT_EQ(echo_of("\21"), "ab");
  input(IXANY);
  type("\23");
  EXPECT_EQ(echo_of("c\n"), "c\r\n");
  EXPECT_EQ(read(), "abc\n");
}

TEST_F(Discipline, OnlyTheProgramUndoesItsOwnSuspension) {
  tty.suspend_output(true);
  type("\21");
  EXPECT_FALSE(tty.has_room_for_output());
  tty.suspend_output(false);
  EXPECT_TRUE(tty.has_room_for_output());
}

TEST_F(Discipline, StartKeyOvertakesUnreadInput) {
  local(0, ICANON | ECHO);
  type("\23" + std::string(5000, 'x'));
  EXPECT_FALSE(tty.has_room_for_output());
  type("\21");
  EXPECT_TRUE(tty.has_room_for_output());
}

std::string numbered_lines(std::string_view line_end) {
  std::string text;
  for (int line = 0; line < 20'000; ++line) text.append(std::to_string(line)).append(line_end);
  return text;
}

TEST_F(Discipline, ASlowReaderLosesNoInput) {
  const std::string sent = numbered_lines("\n");
  size_t accepted = type(sent);
  EXPECT_LT(accepted, sent.size());
  std::string received;
  while (tty.has_input()) {
    received += read();
    accepted += type(std::string_view(sent).substr(accepted));
  }
  EXPECT_EQ(received, sent);
  EXPECT_LE(tty.output_size(), OutputQueue::kCapacity + OutputQueue::kTabWidth);
}

TEST_F(Discipline, ASlowScreenLosesNoOutput) {
  const std::string sent = numbered_lines("\n");
  size_t accepted = write(sent);
  EXPECT_LT(accepted, sent.size());
  std::string received;
  while (tty.output_size() != 0) {
    received += screen();
    accepted += write(std::string_view(sent).substr(accepted));
  }
  EXPECT_EQ(received, numbered_lines("\r\n"));
}

TEST_F(Discipline, ReportsPacketEvents) {
  type("\23");
  EXPECT_EQ(tty.take_packet_status(), TIOCPKT_STOP);
  type("\3");
  EXPECT_EQ(tty.take_packet_status(), TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE | TIOCPKT_START);
  input(0, IXON);
  EXPECT_EQ(tty.take_packet_status(), TIOCPKT_NOSTOP);
  EXPECT_EQ(tty.packet_status(), 0);
}

}  // namespace
}  // namespace cordon::sentry
