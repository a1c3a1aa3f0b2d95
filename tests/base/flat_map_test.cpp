#include "base/flat_map.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace walsift {
namespace {

TEST(FlatMap, HoldsWhatAMapWouldWhileItGrowsAndShrinks) {
  std::mt19937 random(1);
  FlatMap<int> flat;
  std::map<std::uint32_t, int> model;
  for (int step = 0; step < 60'000; ++step) {
    const bool grows = step / 10'000 % 2 == 0;
    const auto key = static_cast<std::uint32_t>(random() % 700) * (step % 3 == 0 ? 1U : 0x600000U);
    const int* const found = flat.find(key);
    ASSERT_EQ(found != nullptr, model.contains(key));
    if (found != nullptr) {
      ASSERT_EQ(*found, model[key]);
      if (grows && random() % 4 != 0) continue;
      flat.erase(key);
      model.erase(key);
    } else if (grows) {
      flat.insert(key, step);
      model[key] = step;
    }
    ASSERT_EQ(flat.size(), model.size());
  }
  EXPECT_EQ(flat.values().size(), model.size());
}

}  // namespace
}  // namespace walsift
