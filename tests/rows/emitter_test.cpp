#include "rows/emitter.h"

#include <gmock/gmock.h>

#include <random>
#include <ranges>
#include <tuple>

#include "base/error.h"
#include "rows/change_walker.h"

namespace walsift {
namespace {

using Kind = PendingChange::Kind;
using Seen = std::tuple<Op, std::uint64_t, std::uint64_t, std::uint16_t, Tid, Tid, const void*, const void*>;

class Batches : public ChangeSink {
 public:
  explicit Batches(bool takes_sequels) : takes_sequels_(takes_sequels) {}

  bool takes_sequels() const override { return takes_sequels_; }
  void consume(std::shared_ptr<const ChangeBatch> batch) override {
    ChangeWalker changes(*batch);
    seen.emplace_back();
    for (std::size_t place = 0; place < batch->size(); ++place) {
      const Change& change = changes.at(place);
      seen.back().emplace_back(change.op, change.commit.lsn.value, change.lsn.value, change.index,
                               change.old_tid, change.new_tid, change.before.data(), change.after.data());
    }
    sequels += batch->sequel_count;
    check_jumps(*batch);
  }

  std::vector<std::vector<Seen>> seen;
  std::size_t sequels = 0;

 private:
  // As an export goes from head to head, and a slice's job starts anywhere.
  void check_jumps(const ChangeBatch& batch) const {
    ChangeWalker heads(batch);
    std::size_t count = 0;
    for (std::size_t place = 0; place < batch.size(); place = heads.next_head(place))
      ASSERT_EQ(&heads.at(place), &batch.changes.at(count++));
    EXPECT_EQ(count, batch.changes.size());
    for (std::size_t place = 0; place < batch.size(); place += 37)
      ASSERT_EQ(ChangeWalker(batch).at(place).lsn.value, std::get<2>(seen.back()[place]));
  }

  bool takes_sequels_;
};

// Changes as redo leaves them: runs of one kind, side by side in blocks.
class Statements {
 public:
  using Run = std::span<const PendingChange>;

  // Every `odd`th row is one that must be looked at.
  Run add(Kind kind, std::size_t count, std::size_t size, std::size_t odd = 1000) {
    constexpr std::uint8_t kValuesOffset = 24;
    std::vector<std::uint8_t> tuple(size);
    tuple[4] = kValuesOffset;
    ChangeBlock& block = *blocks_.emplace_back(std::make_shared<ChangeBlock>(allowance_));
    for (std::uint16_t row = 1; row <= count && block.has_room(2 * size); ++row) {
      block.add({.lsn = {++lsn_},
                 .old_tid = {1, row},
                 .new_tid = {2, row},
                 .kind = kind,
                 .index = row,
                 .is_plain = row % odd != 0,
                 .before = kind == Kind::kInsert ? Bytes() : tuple,
                 .after = kind == Kind::kDelete ? Bytes() : tuple,
                 .block = &block},
                /*copies_after=*/true);
      if (row > 1) block.extend_run(row);
    }
    return block.changes();
  }

 private:
  std::shared_ptr<ChangeBlock::Allowance> allowance_ = std::make_shared<ChangeBlock::Allowance>(1);
  std::vector<std::shared_ptr<ChangeBlock>> blocks_;
  std::uint64_t lsn_ = 0;
};

struct Emitting {
  explicit Emitting(bool takes_sequels) : sink(takes_sequels) {}

  void add(Statements::Run run) {
    while (!run.empty()) {
      const std::size_t plain = emitter.plain_rows(table, run);
      if (plain == 0) emitter.row(op_of(run.front().kind), table, {}, run.front());
      run = run.subspan(std::max<std::size_t>(plain, 1));
    }
  }
  void begin(std::uint32_t xid) { emitter.begin({.xid = Xid{xid}, .lsn = {xid}}); }
  void commit(std::uint32_t xid, const std::vector<Statements::Run>& runs) {
    begin(xid);
    for (const Statements::Run run : runs) add(run);
    emitter.end();
  }

  std::shared_ptr<const Table> table = std::make_shared<Table>();
  DecodeOptions options;
  LargeValues store{{}, 1 << 20};
  RowValues values{store, nullptr, nullptr};
  NeedSlot needs{[](const Need&) { return false; }};
  Coverage coverage;
  Batches sink;
  DecodeSummary summary;
  Emitter emitter{options, values, needs, coverage, sink, summary};
};

std::vector<Statements::Run> random_runs(Statements& statements, std::mt19937& random) {
  const std::size_t sizes = random() % 2 == 0 ? 30 : 900;
  std::vector<Statements::Run> runs(1 + random() % 20);
  for (Statements::Run& run : runs) {
    const auto kind = static_cast<Kind>(random() % 3);
    const std::size_t most = random() % 2 == 0 ? 6 : ChangeBlock::kMaxChanges;
    const std::size_t count = 1 + random() % most, size = 8 + random() % sizes;
    run = statements.add(kind, count, size, 1 + random() % 1000);
  }
  return runs;
}

// Each transaction is begun, left within a statement, and then given whole.
void emit_with_interruptions(Emitting& emitting, const std::vector<std::vector<Statements::Run>>& all) {
  std::uint32_t xid = 0;
  for (const auto& runs : all) {
    emitting.begin(++xid);
    const std::size_t last = xid % runs.size();
    for (std::size_t i = 0; i < last; ++i) emitting.add(runs[i]);
    emitting.add(runs[last].first(runs[last].size() / 2));
    emitting.emitter.retract();
    emitting.commit(xid, runs);
  }
  emitting.emitter.send();
}

class EmitterSeed : public testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Seeds, EmitterSeed, testing::Range(1U, 6U));

// The groups in an export's files end where batches do, so the cuts must be the same too.
TEST_P(EmitterSeed, GivesEachRowOnceAndInTheSameBatchWithSequelsAsWithout) {
  std::mt19937 random(GetParam());
  Statements statements;
  std::vector<std::vector<Statements::Run>> all(30);
  std::vector<Seen> expected;
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i] = random_runs(statements, random);
    for (const PendingChange& row : all[i] | std::views::join) {
      expected.emplace_back(op_of(row.kind), i + 1, row.lsn.value, row.index, row.old_tid, row.new_tid,
                            row.before.data(), row.after.data());
    }
  }
  Emitting with(true);
  emit_with_interruptions(with, all);
  EXPECT_GT(with.sink.sequels, expected.size() / 3);
  EXPECT_EQ(with.summary.rows, expected.size());
  EXPECT_TRUE(std::ranges::equal(with.sink.seen | std::views::join, expected));

  // A block serves one emitter only.
  std::mt19937 again(GetParam());
  for (auto& runs : all) runs = random_runs(statements, again);
  Emitting without(false);
  emit_with_interruptions(without, all);
  EXPECT_EQ(without.sink.sequels, 0U);
  EXPECT_TRUE(
      std::ranges::equal(with.sink.seen, without.sink.seen, {}, std::ranges::size, std::ranges::size));
}

class SecondReading : public testing::Test {
 protected:
  // The first 50 rows have left, but for the tenth.
  SecondReading() {
    emitting.begin(1);
    emitting.add(inserts.first(9));
    emitting.add(inserts.subspan(10, 40));
    emitting.emitter.send();
  }

  void expect_refusal(const std::vector<Statements::Run>& runs) {
    ASSERT_FALSE(emitting.emitter.retract());
    EXPECT_THAT([&] { emitting.commit(1, runs); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("read a second time")));
  }

  Statements statements;
  Statements::Run inserts = statements.add(Kind::kInsert, 100, 20);
  Emitting emitting{true};
};

TEST_F(SecondReading, GoesOnAfterTheSameRows) {
  emitting.commit(1, {inserts.first(9), inserts.subspan(10)});
  EXPECT_EQ(emitting.summary.rows, 99U);
}

TEST_F(SecondReading, IsRefusedWithOneRowInPlaceOfAnother) {
  expect_refusal({inserts.first(10), inserts.subspan(11)});
}

TEST_F(SecondReading, IsRefusedIfTheRowsAreAnotherTables) {
  const auto other = std::make_shared<Table>();
  other->oid = Oid{7};
  emitting.table = other;
  expect_refusal({inserts.first(9), inserts.subspan(10)});
}

TEST(Emitter, TakesBackAllOfATransactionWithAMalformedTuple) {
  Statements statements;
  Emitting emitting(true);
  emitting.commit(1, {statements.add(Kind::kInsert, 10, 20)});
  emitting.begin(2);
  emitting.add(statements.add(Kind::kInsert, 10, 20));
  const PendingChange malformed{.kind = Kind::kInsert, .after = to_bytes("ab")};
  EXPECT_THROW(emitting.add({&malformed, 1}), Error);
  ASSERT_TRUE(emitting.emitter.retract());
  emitting.emitter.send();
  EXPECT_THAT(emitting.sink.seen, testing::ElementsAre(testing::SizeIs(10)));
}

}  // namespace
}  // namespace walsift
