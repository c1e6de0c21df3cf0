#include "sentry/fs/pipe/byte_queue.h"

#include <random>

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"

namespace cordon::sentry {
namespace {

std::string peek(const ByteQueue& queue, size_t limit, size_t offset = 0) {
  std::string text(limit, '\0');
  Sink sink(std::as_writable_bytes(std::span(text)));
  text.resize(queue.peek(sink, limit, offset).take());
  return text;
}

TEST(ByteQueue, AgreesWithAStringWhileItWrapsAndGrows) {
  Budget budget(kGiB, Errno{ENOMEM});
  ByteQueue queue(budget);
  std::string model;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  for (int round = 0; round < 2000; ++round) {
    std::string added(random() % 600, '\0');
    for (char& letter : added) letter = static_cast<char>(random());
    ASSERT_TRUE(queue.push(text_bytes(added)).ok());
    model += added;

    const size_t offset = random() % (model.size() + 1);
    ASSERT_EQ(peek(queue, 700, offset), model.substr(offset, 700));
    const size_t dropped = std::min<size_t>(random() % 600, model.size());
    queue.drop(dropped);
    model.erase(0, dropped);
    ASSERT_EQ(queue.size(), model.size());
  }
}

TEST(ByteQueue, TakesMemoryOnlyWhileItHoldsData) {
  Budget budget(kMiB, Errno{ENOMEM});
  ByteQueue queue(budget);
  EXPECT_EQ(budget.used(), 0U);
  ASSERT_TRUE(queue.push(text_bytes(std::string(60'000, 'x'))).ok());
  EXPECT_GE(budget.used(), 60'000U);
  queue.clear();
  EXPECT_EQ(budget.used(), 0U);
}

TEST(ByteQueue, PastItsBudgetRefusesAndLosesNothing) {
  Budget budget(kKiB, Errno{ENOMEM});
  ByteQueue queue(budget);
  ASSERT_TRUE(queue.push(text_bytes("kept")).ok());
  const std::string large(kKiB, 'x');
  Source source(text_bytes(large));
  EXPECT_TRUE(queue.push(source, large.size()).failed_with(ENOMEM));
  EXPECT_EQ(source.done(), 0U);
  EXPECT_EQ(peek(queue, kKiB), "kept");
}

}  // namespace
}  // namespace cordon::sentry
