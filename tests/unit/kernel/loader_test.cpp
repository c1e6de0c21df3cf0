#include <fstream>
#include <random>

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"
#include "sentry/loader/elf.h"
#include "sentry/loader/script.h"

namespace cordon::sentry {
namespace {

Result<InterpreterLine> parse_line(std::string text) {
  text.resize(kFileStartSize);
  return parse_interpreter_line(text);
}

TEST(InterpreterLine, HasAPathAndAtMostOneArgument) {
  EXPECT_EQ(parse_line("#!/bin/sh")->path, "/bin/sh");
  EXPECT_EQ(parse_line("#!/bin/sh \t\nrest")->argument, std::nullopt);
  const auto line = parse_line("#! \t/usr/bin/env  -S a b \n");
  EXPECT_EQ(line->path, "/usr/bin/env");
  EXPECT_EQ(line->argument, "-S a b");
  EXPECT_TRUE(parse_line("#!  \n/bin/sh").failed_with(ENOEXEC));
}

TEST(InterpreterLine, MayLoseTheEndOfItsArgumentButNotOfItsPath) {
  EXPECT_EQ(parse_line("#!/x " + std::string(300, 'a'))->argument, std::string(250, 'a'));
  EXPECT_TRUE(parse_line("#!/" + std::string(300, 'a')).failed_with(ENOEXEC));
}

std::string start_of_this_program() {
  std::string bytes(kPageSize, '\0');
  std::ifstream("/proc/self/exe").read(bytes.data(), kPageSize);
  return bytes;
}

Result<ElfImage> parse(const std::string& file) {
  return parse_elf(text_bytes(file), [&](MutableBytes into, uint64_t offset) -> Result<void> {
    if (offset > file.size() || copy_bytes(into, text_bytes(file).subspan(offset)) < into.size()) {
      return Errno{EIO};
    }
    return {};
  });
}

TEST(Elf, ReadsARealProgram) {
  const auto image = parse(start_of_this_program());
  ASSERT_TRUE(image.ok());
  EXPECT_EQ(image->interpreter, "/lib64/ld-linux-x86-64.so.2");
  EXPECT_TRUE(image->extent()->contains(Address{image->entry}));
}

TEST(Elf, WhateverIsAcceptedLiesWithinItsExtent) {
  const std::string original = start_of_this_program();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string file = original;
    for (int count = 0; count < 4; ++count) file[random() % 800] = static_cast<char>(random());
    const auto image = parse(file);
    if (!image.ok() || !image->extent().ok()) continue;
    ++accepted;
    for (const ElfImage::Segment& segment : image->segments) {
      const auto range = Range::sized({segment.address}, segment.memory_size);
      ASSERT_TRUE(range && image->extent()->contains(*range));
      ASSERT_LE(segment.file_size, segment.memory_size);
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, 5000);
}

}  // namespace
}  // namespace cordon::sentry
