#include <gmock/gmock.h>

#include "wal/reading.h"

namespace walsift {
namespace {

using testing::IsEmpty;

void expect_all(const WalBuilder& wal, const ScratchFolder& folder) {
  for (const unsigned threads : {1U, 3U}) {
    Reading reading(folder, {}, threads);
    EXPECT_THAT(reading.to_end().faults, IsEmpty());
    EXPECT_EQ(reading.records, wal.records());
  }
}

void expect_all(const WalBuilder& wal) {
  const ScratchFolder folder;
  wal.save(folder);
  expect_all(wal, folder);
}

TEST(Framing, AnySegmentSize) {
  for (const std::uint32_t megabytes : {1U, 2U, 16U, 64U}) {
    WalBuilder wal(megabytes * kMegabyte, megabytes);
    wal.add_mixture(2'500'000);
    wal.add_switch();
    wal.add_mixture(50'000);
    expect_all(wal);
  }
}

TEST(Framing, ARecordLongerThanSeveralSegments) {
  WalBuilder wal;
  wal.add(100);
  wal.add(3 * kMegabyte + 5);
  wal.add(100);
  expect_all(wal);

  const ScratchFolder folder;
  wal.save(folder);
  std::filesystem::remove(folder / wal.name(wal.begin()));
  EXPECT_THAT(Reading(folder).to_end().records, testing::ElementsAre(wal.records().back()));
}

TEST(Framing, RecordsSwitchesAndTornRecordsAtEveryDistanceFromASegmentsEnd) {
  for (std::size_t room = 0; room <= 32; room += 8) {
    SCOPED_TRACE(room);
    WalBuilder wal;
    wal.fill_until(room, kMegabyte);
    wal.add(50);
    wal.fill_until(room, kMegabyte);
    wal.add_torn_record();
    wal.fill_until(room, kMegabyte);
    wal.add_switch();
    wal.fill_until(room, kWalPageSize);
    wal.add_switch();
    wal.add(50);
    const ScratchFolder folder;
    wal.save(folder);
    expect_all(wal, folder);
    for (std::uint64_t start = wal.begin(); start < wal.position(); start += kMegabyte) {
      Reading reading(folder, {.start = Lsn{start}});
      EXPECT_THAT(reading.to_end().faults, IsEmpty());
      EXPECT_EQ(reading.records, records_between(wal, start, UINT64_MAX));
    }
  }
}

TEST(Framing, AnyRangeGivesTheRecordsThatStartInIt) {
  WalBuilder wal;
  for (int i = 0; i < 3; ++i) {
    wal.add_mixture(i == 1 ? 1'200'000 : 300'000);
    wal.add_switch();
  }
  const ScratchFolder folder;
  wal.save(folder);
  for (std::size_t i = 0; i < 300; ++i) {
    const std::uint64_t anywhere = wal.begin() + wal.below(wal.position() - wal.begin());
    const std::array starts = {anywhere, anywhere - anywhere % kWalPageSize,
                               wal.records()[wal.below(wal.records().size())].lsn};
    const std::uint64_t start = starts[i % 3], end = start + wal.below(100'000);
    Reading reading(folder, {.start = Lsn{start}, .end = Lsn{end}}, 1 + i % 2);
    EXPECT_THAT(reading.to_end().faults, IsEmpty()) << Lsn{start}.text();
    EXPECT_EQ(reading.records, records_between(wal, start, end)) << Lsn{start}.text();
  }
}

TEST(Framing, UnwantedRecordsAreCountedButNotHandedOut) {
  WalBuilder wal;
  wal.add_mixture(1'500'000);
  const ScratchFolder folder;
  wal.save(folder);
  std::size_t count = 0;
  Reading reading(folder, {.rmgrs = std::bitset<256>().set(static_cast<std::size_t>(Rmgr::kBtree)),
                           .observe = [&](Lsn, std::size_t more, Lsn) { count += 1 + more; }});
  std::vector<BuiltRecord> wanted = wal.records();
  std::erase_if(wanted,
                [](const auto& record) { return record.bytes[17] != static_cast<char>(Rmgr::kBtree); });
  EXPECT_EQ(reading.to_end().records, wanted);
  EXPECT_EQ(count, wal.records().size());
}

TEST(Framing, AReaderAtTheEndGoesOnWhenTheWalGrows) {
  WalBuilder wal;
  const ScratchFolder folder;
  wal.add(100);
  wal.save(folder, "pg_wal/");
  Reading reading(folder, {.polling = true});
  for (int i = 0; i < 12; ++i) {
    wal.add_mixture(wal.below(400'000));
    if (i % 5 == 4) wal.add_switch();
    wal.save(folder, "pg_wal/");
    reading.archive.refresh();
    EXPECT_THAT(reading.to_end().faults, IsEmpty());
    ASSERT_EQ(reading.records, wal.records());
    EXPECT_TRUE(reading.reader.end_of_wal());
  }
}

}  // namespace
}  // namespace walsift
