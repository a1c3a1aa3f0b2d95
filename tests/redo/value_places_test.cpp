#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "redo/backup/toast_index.h"

namespace walsift {
namespace {

// Each value has a chunk in two blocks far apart, so that its places fall into different runs.
TEST(ValuePlaces, FindsTheSameBlocksInMemoryAndOnDisk) {
  constexpr std::uint32_t kValues = 6000;
  const std::vector<Oid> wanted = {Oid{0}, Oid{1}, Oid{1023}, Oid{1024}, Oid{4321}, Oid{5999}, Oid{7000}};
  for (const std::size_t memory : {std::size_t{1} << 20, std::size_t{60'000}, std::size_t{1'000}}) {
    ValuePlaces places(memory);
    for (std::uint32_t block = 0; block < 2 * kValues; ++block) {
      const ValuePlace place{Oid{block * 7 % kValues}, block, 1};
      places.add({&place, 1});
    }
    places.finish();
    std::vector<ValuePlace> found, expected;
    places.find(wanted, found);
    for (std::uint32_t block = 0; block < 2 * kValues; ++block) {
      const Oid value{block * 7 % kValues};
      if (std::ranges::count(wanted, value) != 0) expected.push_back({value, block, 1});
    }
    EXPECT_EQ(found.size(), 12U) << memory;
    EXPECT_EQ(std::set(found.begin(), found.end()), std::set(expected.begin(), expected.end())) << memory;
  }
}

}  // namespace
}  // namespace walsift
