#include "sink/clickhouse/insert_turns.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>

namespace walsift {
namespace {

constexpr std::chrono::hours kEndlessTurn{1};

// Each of the threads looks at `stop` once it has joined the queue.
TEST(InsertTurns, OnlySoManyRunAtOnce) {
  constexpr int kThreads = 12;
  InsertTurns turns(3, kEndlessTurn);
  std::latch all_have_come(kThreads), three_run(3), may_end(1);
  std::atomic<int> begun = 0;
  {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        std::once_flag came;
        const auto stop = [&] {
          std::call_once(came, [&] { all_have_come.count_down(); });
          return false;
        };
        turns.run(0, stop, [&] {
          if (++begun <= 3) three_run.count_down();
          may_end.wait();
        });
      });
    }
    all_have_come.wait();
    three_run.wait();
    EXPECT_EQ(begun, 3);
    may_end.count_down();
  }
  EXPECT_EQ(begun, kThreads);
}

TEST(InsertTurns, AnInsertThatDoesNotEndHoldsUpNoOtherShardNoStopAndNobodyForEver) {
  int inserts = 0;
  const auto insert = [&] { ++inserts; };
  InsertTurns endless(1, kEndlessTurn), brief(1, std::chrono::milliseconds(1));
  endless.run(0, {}, [&] {
    endless.run(1, {}, insert);
    endless.run(0, [] { return true; }, insert);
  });
  brief.run(0, {}, [&] { brief.run(0, {}, insert); });
  EXPECT_EQ(inserts, 3);
}

}  // namespace
}  // namespace walsift
