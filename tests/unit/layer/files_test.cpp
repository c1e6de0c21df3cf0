#include "tools/cordon/layer/files.h"

#include <gtest/gtest.h>

#include "platform/base/arithmetic.h"
#include "platform/base/host_io.h"

namespace cordon::layer {
namespace {

constexpr uint64_t kHuge = kGiB << 20;

UniqueFd sparse_file(uint64_t size, std::initializer_list<std::pair<uint64_t, char>> bytes = {}) {
  UniqueFd file = host::create_memory_file(size).take();
  for (const auto& [offset, byte] : bytes)
    EXPECT_TRUE(host::write_at(file.get(), bytes_of(byte), offset).ok());
  return file;
}

bool are_alike(const UniqueFd& one, const UniqueFd& other) {
  const bool answer = have_same_contents(one.get(), other.get()).take();
  EXPECT_EQ(have_same_contents(other.get(), one.get()).take(), answer);
  return answer;
}

TEST(SameContents, PassesOverHolesOfAnySize) {
  EXPECT_TRUE(are_alike(sparse_file(kHuge), sparse_file(kHuge)));
  EXPECT_TRUE(are_alike(sparse_file(kHuge, {{kGiB, 'a'}}), sparse_file(kHuge, {{kGiB, 'a'}})));
  EXPECT_TRUE(are_alike(sparse_file(kHuge, {{kGiB, '\0'}}), sparse_file(kHuge)));
}

TEST(SameContents, FindsWhatLiesBeyondAHole) {
  EXPECT_FALSE(are_alike(sparse_file(kHuge, {{kGiB, 'a'}}), sparse_file(kHuge)));
  EXPECT_FALSE(are_alike(sparse_file(kHuge, {{kGiB, 'a'}, {kHuge - 1, 'b'}}),
                         sparse_file(kHuge, {{kGiB, 'a'}, {kHuge - 1, 'c'}})));
  EXPECT_FALSE(are_alike(sparse_file(kHuge), sparse_file(kHuge + 1)));
}

}  // namespace
}  // namespace cordon::layer
