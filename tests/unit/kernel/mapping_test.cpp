#include "sentry/mm/mapping.h"

#include <random>

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"

namespace cordon::sentry {
namespace {

constexpr uint64_t kPages = 48;

Range pages(uint64_t first, uint64_t end) { return {{first * kPageSize}, {end * kPageSize}}; }

// The protection of each page, or 0 where nothing is mapped.
using Model = std::array<uint32_t, kPages>;

void expect_agreement(const MappingTable& table, const Model& model) {
  size_t runs = 0;
  uint64_t mapped = 0;
  for (uint64_t page = 0; page < kPages; ++page) {
    const Mapping* mapping = table.find({page * kPageSize + 1});
    ASSERT_EQ(mapping != nullptr ? mapping->protection : 0, model[page]) << page;
    runs += model[page] != 0 && (page == 0 || model[page] != model[page - 1]) ? 1 : 0;
    mapped += model[page] != 0 ? kPageSize : 0;
  }
  ASSERT_EQ(table.entries().size(), runs);
  ASSERT_EQ(table.mapped_size(), mapped);
}

std::optional<Address> highest_free(const Model& model, uint64_t count, uint64_t first,
                                    uint64_t end) {
  uint64_t run = 0;
  for (uint64_t page = end; page-- > first;) {
    run = model[page] == 0 ? run + 1 : 0;
    if (run == count) return Address{page * kPageSize};
  }
  return std::nullopt;
}

TEST(MappingTable, AgreesWithAPageByPageModel) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  MappingTable table;
  Model model{};
  for (int step = 0; step < 5000; ++step) {
    const uint64_t first = random() % kPages;
    const uint64_t end = first + 1 + random() % (kPages - first);
    const uint64_t count = 1 + random() % 6;
    ASSERT_EQ(table.find_free(count * kPageSize, pages(first, end)),
              highest_free(model, count, first, end));
    uint64_t hole = first;
    while (hole < end && model[hole] != 0) ++hole;
    ASSERT_EQ(table.mapped_prefix(pages(first, end)), pages(first, hole));

    const auto protection = static_cast<uint32_t>(1 + random() % 3);
    const uint64_t action = random() % 3;
    if (action == 0) table.insert({.range = pages(first, end), .protection = protection});
    if (action == 1) table.erase(pages(first, end));
    if (action == 2)
      table.update(pages(first, end), [&](Mapping& part) { part.protection = protection; });
    for (uint64_t page = first; page < end; ++page) {
      model[page] = action == 0 || (action == 2 && model[page] != 0) ? protection : 0;
    }
    ASSERT_NO_FATAL_FAILURE(expect_agreement(table, model));
  }
}

TEST(MappingTable, KeepsOffsetsAcrossSplitsAndMergesOnlyWhereTheyContinue) {
  const auto backing = std::make_shared<Backing>(nullptr);
  const auto of_file = [&](Range range, uint64_t page) {
    return Mapping{
        .range = range, .backing = BackingUse(backing, nullptr, false), .offset = page * kPageSize};
  };
  MappingTable table;
  table.insert(of_file(pages(0, 3), 10));
  table.erase(pages(1, 2));
  EXPECT_EQ(table.find({2 * kPageSize})->offset, 12 * kPageSize);
  table.insert(of_file(pages(1, 2), 5));
  EXPECT_EQ(table.entries().size(), 3);
  table.insert(of_file(pages(1, 2), 11));
  EXPECT_EQ(table.entries().size(), 1);
}

}  // namespace
}  // namespace cordon::sentry
