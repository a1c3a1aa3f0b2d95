#include "base/object_pool.h"

#include <gtest/gtest.h>

namespace walsift {
namespace {

struct SelfAware : std::enable_shared_from_this<SelfAware> {
  std::shared_ptr<int> held;
};

TEST(ObjectPool, FreesASpareThatPointsToItself) {
  const auto witness = std::make_shared<int>();
  {
    const ObjectPool<SelfAware> pool;
    pool.lend(std::make_unique<SelfAware>(), [](SelfAware&) { return true; })->held = witness;
    EXPECT_EQ(witness.use_count(), 2);
  }
  EXPECT_EQ(witness.use_count(), 1);
}

TEST(ObjectPool, PrefersASpareThatThisThreadHasUsed) {
  const ObjectPool<int> pool;
  std::shared_ptr<int> lent = pool.lend(std::make_unique<int>(1), [](int) { return true; });
  std::thread([&] {
    pool.give(std::make_unique<int>(2));
    lent.reset();
    pool.give(std::make_unique<int>(3));
  }).join();
  for (const int expected : {1, 3, 2}) EXPECT_EQ(*pool.take(), expected);
  EXPECT_EQ(pool.take(), nullptr);
}

}  // namespace
}  // namespace walsift
