#include <gmock/gmock.h>

#include "wal/reading.h"

namespace walsift {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

class Damage : public testing::Test {
 protected:
  Damage() {
    wal.add_mixture(2'500'000);
    wal.save(folder);
  }

  std::uint64_t segment(std::size_t index) const { return wal.begin() + index * kMegabyte; }

  void overwrite(std::uint64_t lsn, const std::string& bytes, const std::string& prefix = "") const {
    folder.put(prefix + wal.name(lsn), wal.segment(lsn).replace(lsn % kMegabyte, bytes.size(), bytes));
  }

  void move_to_pg_wal() const {
    std::filesystem::remove_all(folder.path());
    wal.save(folder, "pg_wal/");
  }

  // Every record is one that was written, and they come in order.
  void expect_nothing_made_up(const Reading& reading) const {
    auto next = wal.records().begin();
    for (const BuiltRecord& record : reading.records) {
      next = std::find(next, wal.records().end(), record);
      ASSERT_NE(next++, wal.records().end());
    }
  }

  WalBuilder wal;
  ScratchFolder folder;
};

TEST_F(Damage, AFlippedBitAnywhereInARecordCostsThatRecordAlone) {
  for (int i = 0; i < 150; ++i) {
    const std::size_t index = 1 + wal.below(wal.records().size() - 2);
    const BuiltRecord& victim = wal.records()[index];
    const std::size_t on_page = std::min(victim.bytes.size(), kWalPageSize - victim.lsn % kWalPageSize);
    const std::size_t offset = wal.below(i % 2 == 0 ? on_page : std::min<std::size_t>(on_page, 24));
    overwrite(victim.lsn + offset, {static_cast<char>(victim.bytes[offset] ^ 1 << wal.below(8))});

    Reading reading(folder, {.start = Lsn{victim.lsn - 20'000}, .end = Lsn{victim.lsn + 200'000}});
    std::vector<BuiltRecord> others = records_between(wal, victim.lsn - 20'000, victim.lsn + 200'000);
    std::erase(others, victim);
    EXPECT_THAT(reading.to_end().faults, ElementsAre(Pair(testing::_, victim.lsn))) << offset;
    EXPECT_EQ(reading.records, others) << offset;
    overwrite(victim.lsn, "");
  }
}

TEST_F(Damage, AFlippedBitInAPageHeaderIsOneFaultOrHarmless) {
  for (std::size_t bit = 0; bit < 160; ++bit) {
    const std::uint64_t page = segment(1) + (1 + wal.below(120)) * kWalPageSize;
    const std::uint64_t at = page + bit / 8;
    overwrite(at, {static_cast<char>(wal.segment(at)[at % kMegabyte] ^ 1 << bit % 8)});
    Reading reading(folder, {.start = Lsn{page - 150'000}, .end = Lsn{page + 150'000}});
    if (reading.to_end().faults.empty()) {
      EXPECT_EQ(reading.records, records_between(wal, page - 150'000, page + 150'000)) << bit;
    } else {
      EXPECT_EQ(reading.faults.size(), 1U) << bit;
      expect_nothing_made_up(reading);
    }
  }
}

TEST_F(Damage, ZerosAreDamageIfSoundRecordsFollow) {
  const std::uint64_t lsn = records_between(wal, segment(2) + 50'000, UINT64_MAX).front().lsn;
  overwrite(lsn, std::string(8, '\0'));
  EXPECT_THAT(Reading(folder).to_end().faults, ElementsAre(Pair(Fault::kBlankRecord, lsn)));
  overwrite(segment(2) + 8 * kWalPageSize, std::string(3 * kWalPageSize, '\0'));
  EXPECT_THAT(Reading(folder).to_end().faults,
              ElementsAre(Pair(Fault::kBlankPage, segment(2) + 8 * kWalPageSize)));
}

TEST_F(Damage, AMissingSegmentIsTheEndOnlyIfNoneFollows) {
  std::filesystem::remove(folder / wal.name(segment(1)));
  EXPECT_THAT(Reading(folder).to_end().faults, ElementsAre(Pair(Fault::kMissingSegment, segment(1))));
  std::filesystem::remove(folder / wal.name(segment(2)));
  EXPECT_THAT(Reading(folder).to_end().faults, IsEmpty());
}

TEST_F(Damage, ATornLastRecordIsTheEndOnlyWhereAServerWrites) {
  const std::uint64_t last = wal.records().back().lsn;
  overwrite(last + 4, "torn");
  EXPECT_THAT(Reading(folder).to_end().faults, ElementsAre(Pair(Fault::kBadChecksum, last)));
  move_to_pg_wal();
  overwrite(last + 4, "torn", "pg_wal/");
  Reading reading(folder);
  EXPECT_THAT(reading.to_end().faults, IsEmpty());
  EXPECT_EQ(reading.records, records_between(wal, 0, last));
}

TEST_F(Damage, RecycledFilesAndTheirOldPagesAreTheEnd) {
  move_to_pg_wal();
  const std::uint64_t unwritten = align_up(wal.position(), kWalPageSize);
  overwrite(unwritten, wal.segment(segment(0)).substr(unwritten % kMegabyte), "pg_wal/");
  folder.put("pg_wal/" + wal.name(segment(3)), wal.segment(segment(1)));
  folder.put("pg_wal/" + wal.name(segment(4)), std::string(kMegabyte, '\0'));
  Reading reading(folder);
  EXPECT_THAT(reading.to_end().faults, IsEmpty());
  EXPECT_EQ(reading.records, wal.records());
  EXPECT_EQ(reading.archive.end(Lineage::only(1)).value, segment(3));
}

TEST_F(Damage, AnOldRecordWhereAStandbysWalEndsIsNeverHandedOut) {
  wal.add(kWalPageSize + 100);  // so that a reader which starts at the end sees no record before it
  while (wal.position() % kWalPageSize > kWalPageSize / 2) wal.add(kWalPageSize / 4);
  move_to_pg_wal();
  const std::uint64_t end = wal.position();
  const auto old = std::ranges::find_if(wal.records(),
                                        [](const BuiltRecord& record) { return record.bytes.size() < 1000; });
  overwrite(end, old->bytes, "pg_wal/");
  for (const std::uint64_t start : {wal.begin(), end}) {
    Reading reading(folder, {.start = Lsn{start}});
    EXPECT_THAT(reading.to_end().faults, IsEmpty());
    EXPECT_EQ(reading.records, records_between(wal, start, end));
    EXPECT_EQ(reading.reader.position().value, end);
  }
}

TEST_F(Damage, ARecordAfterOneOfSeveralSegmentsIsNoOldOne) {
  wal.add(3 * kMegabyte);
  const std::uint64_t after = wal.add(100);
  wal.save(folder);
  EXPECT_EQ(Reading(folder, {.start = Lsn{after}}).to_end().records, records_between(wal, after, UINT64_MAX));
}

TEST_F(Damage, ZerosToTheEndOfASegmentAreToldFromABadRecord) {
  const std::uint64_t lsn = records_between(wal, segment(1) + 50'000, UINT64_MAX).front().lsn;
  overwrite(lsn, std::string(segment(2) - lsn, '\0'));
  EXPECT_THAT(Reading(folder).to_end().faults, ElementsAre(Pair(Fault::kZeroedTail, lsn)));
  overwrite(lsn, std::string(segment(2) - lsn - 1, '\0') + 'x');
  EXPECT_THAT(Reading(folder).to_end().faults, ElementsAre(Pair(Fault::kBlankRecord, lsn)));
}

TEST_F(Damage, AFileThatShrinksIsRecycledOrVanishesWhileItIsReadIsAFault) {
  const std::string name = wal.name(segment(0));
  const std::vector<std::pair<Fault, std::function<void()>>> mishaps = {
      {Fault::kTruncatedSegment, [&] { std::filesystem::resize_file(folder / name, 500'000); }},
      {Fault::kStalePage, [&] { folder.put(name, wal.segment(segment(1))); }},
      {Fault::kUnreadableFile, [&] { std::filesystem::remove(folder / wal.name(segment(1))); }}};
  for (const auto& [fault, mishap] : mishaps) {
    wal.save(folder);
    Reading reading(folder, {}, 1);
    ASSERT_TRUE(reading.step());
    mishap();
    EXPECT_THAT(reading.to_end().faults, ElementsAre(Pair(fault, testing::_)));
    expect_nothing_made_up(reading);
  }
}

TEST_F(Damage, AFileThatIsMendedWhileItIsReadIsReadAgain) {
  const std::uint64_t lsn = records_between(wal, segment(0) + 30'000, UINT64_MAX).front().lsn;
  overwrite(lsn + 4, "torn");
  Reading reading(folder, {}, 1);
  ASSERT_TRUE(reading.step());
  wal.save(folder);
  EXPECT_THAT(reading.to_end().faults, IsEmpty());
  EXPECT_EQ(reading.records, wal.records());
}

TEST_F(Damage, APartialFileThatIsFinishedWhileItIsReadIsFollowed) {
  const std::string last = folder / wal.name(segment(2));
  std::filesystem::rename(last, last + ".partial");
  Reading reading(folder);
  std::filesystem::rename(last + ".partial", last);
  EXPECT_THAT(reading.to_end().faults, IsEmpty());
  EXPECT_EQ(reading.records, wal.records());
}

TEST_F(Damage, AnotherWritersSegmentBreaksTheLink) {
  for (unsigned seed = 2; seed < 10; ++seed) {
    WalBuilder rival(kMegabyte, seed);
    rival.add_mixture(2'500'000);
    for (const std::size_t index : {1U, 2U})
      folder.put(wal.name(segment(index)), rival.segment(segment(index)));
    EXPECT_THAT(Reading(folder).to_end().faults, ElementsAre(Pair(Fault::kBadLink, segment(1))));
  }
}

TEST_F(Damage, NoiseNeverMakesUpARecordOrStopsTheReader) {
  for (int i = 0; i < 40; ++i) {
    const std::uint64_t lsn = segment(1) + wal.below(kMegabyte - 20'000);
    std::string noise(1 + wal.below(20'000), '\0');
    for (char& c : noise) c = static_cast<char>(i % 4 == 0 ? 0 : wal.below(256));
    overwrite(lsn, noise);
    Reading reading(folder);
    EXPECT_EQ(reading.to_end().faults.size(), 1U) << i;
    expect_nothing_made_up(reading);
    EXPECT_EQ(reading.records.back(), wal.records().back());
  }
}

}  // namespace
}  // namespace walsift
