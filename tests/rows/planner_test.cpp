#include "rows/planner.h"

#include <gmock/gmock.h>

namespace walsift {
namespace {

constexpr std::uint64_t kSegment = 1 << 20;
constexpr Oid kOrders{20000}, kNotes{20001};

Lsn segment(std::uint64_t number, std::uint64_t offset = 0) { return {number * kSegment + offset}; }

// WAL from segment 100 on. Every tenth segment has a redo point, whose horizon is the segment's number.
class EvenCheckpoints final : public WalMap {
 public:
  Lsn floor(Lsn /*lsn*/) override { return segment(first); }
  StartPoint origin(Lsn /*lsn*/) override { return {segment(first), FullXid{first}}; }
  StartPoint before(Lsn lsn, FullXid xid) override {
    const std::uint64_t number = std::min(lsn.value / kSegment, raw(xid)) / 10 * 10;
    return number > first ? StartPoint{segment(number), FullXid{number}} : origin(lsn);
  }
  StartPoint back(Lsn lsn, unsigned count) override {
    return before({lsn.value - std::min(lsn.value, 10 * kSegment * count)}, kMaxFullXid);
  }
  FullXid oldest_running(Lsn /*lsn*/) override { return running; }
  void avoid(Lsn damage) override { first = std::max(first, damage.value / kSegment + 1); }
  std::uint32_t segment_size() const override { return kSegment; }

  std::uint64_t first = 100;
  FullXid running = kMaxFullXid;
};

class PlannerTest : public testing::Test {
 protected:
  const ScanPlan& plan() const { return planner.plan(); }
  bool meet(const Need& need) { return meet(need, plan().rows_from); }
  bool meet(const Need& need, StartPoint restart) {
    if (!planner.can_meet(need, scan)) return false;
    planner.meet(need, scan, restart);
    return true;
  }
  need::OlderValues values_of(Oid table, bool lasts = false) {
    return {table, lasts, map.floor(scan.commit)};
  }
  static need::SoundWal damage_at(Lsn lsn) { return {WalError({}, "", lsn, Error("damage"))}; }
  Lsn saved_values_since() const {
    return planner.coverage_to_save([](Oid table) { return table == kOrders; }).values_since;
  }

  EvenCheckpoints map;
  ScanState scan{segment(10001, 500)};
  Planner planner = Planner::for_first_run(map, scan.commit, false, false);
};

TEST_F(PlannerTest, AFirstRunStartsAtTheLastRedoPointUnlessItMustSeeTheOpenTransactions) {
  map.running = FullXid{9985};
  EXPECT_EQ(Planner::for_first_run(map, scan.commit, false, false).plan().rows_from.lsn, segment(10000));
  EXPECT_EQ(Planner::for_first_run(map, scan.commit, true, false).plan().rows_from.lsn, segment(9980));
}

TEST_F(PlannerTest, ItGoesBackToBeforeATransactionAndNoFurtherThanTheWal) {
  EXPECT_TRUE(meet(need::TransactionStart{FullXid{9975}}));
  EXPECT_EQ(plan().rows_from.lsn, segment(9970));
  EXPECT_EQ(plan().rows_from.horizon, FullXid{9970});
  EXPECT_TRUE(meet(need::TransactionStart{FullXid{7}}));
  EXPECT_EQ(plan().rows_from.lsn, segment(100));
  EXPECT_FALSE(meet(need::TransactionStart{FullXid{7}}));
}

TEST_F(PlannerTest, TransactionsThatCommitFromYoungToOldDoNotEachCostAScan) {
  map.running = FullXid{9005};
  int scans = 0;
  for (std::uint64_t xid = 9995; xid >= raw(map.running); xid -= 10) {
    if (FullXid{xid} < plan().rows_from.horizon) scans += meet(need::TransactionStart{FullXid{xid}}) ? 1 : 0;
  }
  EXPECT_LT(scans, 10);
  EXPECT_EQ(plan().rows_from.lsn, segment(9000));
}

TEST_F(PlannerTest, APageThatIsNowhereDoesNotCostALongRangeManyTimes) {
  scan.commit = segment(20000);
  int scans = 0;
  while (meet(need::RowPage{})) ++scans;
  EXPECT_EQ(scans, 2);
}

TEST_F(PlannerTest, APageIsSoughtWhereItWasLeftOutThenForgottenThenEverFurtherBack) {
  scan = {segment(10045), true, true};
  EXPECT_TRUE(meet(need::RowPage{}, {segment(10020), FullXid{10000}}));
  EXPECT_FALSE(plan().spares_memory);
  EXPECT_EQ(plan().rows_from.lsn, segment(10020));
  scan.has_left_out_pages = false;
  EXPECT_TRUE(meet(need::RowPage{}));
  EXPECT_EQ(plan().rows_from.lsn, segment(10020));
  EXPECT_EQ(plan().keep_pages_until, scan.commit);
  scan.has_forgotten_pages = false;
  std::uint64_t read = 0;
  while (meet(need::RowPage{})) read += scan.commit - plan().rows_from.lsn;
  EXPECT_EQ(plan().rows_from.lsn, segment(100));
  EXPECT_LT(read, 3 * (scan.commit - segment(100)));
}

TEST_F(PlannerTest, UnknownRowsAfterEveryCheckpointDoNotEachCostAScan) {
  int scans = 0;
  for (std::uint64_t number = 10015; number < 20000; number += 10) {
    scan = {segment(number), false, plan().keep_pages_until < segment(number - 5)};
    if (scan.has_forgotten_pages) scans += meet(need::RowPage{}) ? 1 : 0;
  }
  EXPECT_LT(scans, 12);
}

TEST_F(PlannerTest, AValueCostsAFewTimesItsAge) {
  for (const std::uint64_t age : {2, 3, 10, 100, 1000, 9000}) {
    Planner fresh = Planner::for_first_run(map, scan.commit, false, false);
    std::uint64_t read = 0;
    while (fresh.plan().values_from > segment(10001 - age)) {
      ASSERT_TRUE(fresh.can_meet(values_of(kOrders), scan));
      fresh.meet(values_of(kOrders), scan, fresh.plan().rows_from);
      read += scan.commit - fresh.plan().values_from;
    }
    EXPECT_LT(read, 11 * age * kSegment) << age;
    EXPECT_EQ(fresh.plan().rows_from.lsn, segment(10000));
  }
}

TEST_F(PlannerTest, AValueThatIsNowhereCostsLessThanTheArchiveTwiceAndTheNextOneNothing) {
  std::uint64_t read = 0;
  while (meet(values_of(kOrders))) read += scan.commit - plan().values_from;
  EXPECT_EQ(plan().values_from, segment(100));
  EXPECT_LT(read, 2 * (scan.commit - segment(100)));
  EXPECT_FALSE(meet(values_of(kNotes)));
}

TEST_F(PlannerTest, ValuesCountAsSavedOnlyOnceTheScanForThemHasCaughtUp) {
  EXPECT_TRUE(meet(need::OlderValues{kOrders, true, segment(500), true}));
  EXPECT_EQ(plan().values_from, segment(500));
  EXPECT_TRUE(plan().gathers_values);
  EXPECT_EQ(saved_values_since(), segment(10000));
  planner.caught_up();
  EXPECT_EQ(saved_values_since(), segment(500));
}

TEST_F(PlannerTest, AResumedRunTrustsTheStoreOnlyForTablesWhoseValuesAllLast) {
  Planner resumed = Planner::for_resumed_run(map, scan.commit, segment(9980),
                                             {.horizon = FullXid{50}, .values_since = segment(100)}, false);
  EXPECT_EQ(resumed.plan().rows_from.lsn, segment(9980));
  EXPECT_EQ(resumed.plan().rows_from.horizon, FullXid{50});
  EXPECT_FALSE(resumed.can_meet(values_of(kOrders, true), scan));
  EXPECT_TRUE(resumed.can_meet(values_of(kOrders, false), scan));
}

TEST_F(PlannerTest, AnAddedTableIsFollowedFromBeforeTheOpenTransactions) {
  map.running = FullXid{9905};
  const Coverage coverage{.horizon = FullXid{50}, .added = {{kNotes, kMaxFullXid}}};
  const ScanPlan widened = Planner::for_resumed_run(map, scan.commit, segment(9980), coverage, false).plan();
  EXPECT_EQ(widened.rows_from.lsn, segment(9900));
  EXPECT_EQ(widened.rows_from.horizon, FullXid{9900});
}

TEST_F(PlannerTest, APrunedRestartPointGivesWayToTheOrigin) {
  map.first = 9985;
  Planner resumed =
      Planner::for_resumed_run(map, scan.commit, segment(9980), {.horizon = FullXid{50}}, false);
  EXPECT_EQ(resumed.plan().rows_from.lsn, segment(9985));
  EXPECT_EQ(resumed.coverage().horizon, FullXid{9985});
}

TEST_F(PlannerTest, ASkippedTableIsCoveredOnlyFromWhereItIsFollowed) {
  map.first = 10000;
  planner.saw_checkpoint(segment(10500), FullXid{10500});
  scan.commit = segment(10525);
  EXPECT_TRUE(meet(need::SkippedTables{{kNotes}}, {segment(10500), FullXid{10000}}));
  EXPECT_EQ(plan().rows_from.lsn, segment(10500));
  EXPECT_EQ(plan().rows_from.horizon, FullXid{10500});
  EXPECT_EQ(plan().follows_all_until, segment(10625));
  EXPECT_EQ(planner.coverage().horizon, FullXid{10000});
  EXPECT_EQ(planner.coverage().late.at(kNotes).horizon, FullXid{10500});
  EXPECT_TRUE(planner.can_meet(values_of(kNotes), scan));
  EXPECT_FALSE(planner.can_meet(values_of(kOrders), scan));
  EXPECT_EQ(saved_values_since(), segment(10000));
}

TEST_F(PlannerTest, DamageIsAvoidedOnlyIfGoingBackHasReachedIt) {
  EXPECT_FALSE(meet(damage_at(segment(10000, 80))));
  EXPECT_TRUE(meet(need::TransactionStart{FullXid{5000}}));
  EXPECT_TRUE(meet(damage_at(segment(7004, 80))));
  EXPECT_EQ(plan().rows_from.lsn, segment(7005));
  EXPECT_EQ(plan().values_from, segment(7005));
  EXPECT_FALSE(meet(values_of(kOrders)));
  EXPECT_FALSE(meet(damage_at(segment(7004, 80))));
}

TEST(NeedSlot, KeepsTheFirstNeedThatCanBeMet) {
  NeedSlot slot([](const Need& need) { return !std::holds_alternative<need::RowPage>(need); });
  EXPECT_FALSE(slot.raise(need::RowPage{}));
  EXPECT_TRUE(slot.raise(need::MovedFiles{}));
  EXPECT_TRUE(slot.raise(need::TransactionStart{}));
  EXPECT_TRUE(std::holds_alternative<need::MovedFiles>(slot.take().value()));
  EXPECT_FALSE(slot.is_raised());
}

}  // namespace
}  // namespace walsift
