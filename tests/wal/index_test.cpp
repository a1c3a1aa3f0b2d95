#include <gmock/gmock.h>

#include <set>

#include "base/file.h"
#include "wal/index/run_summary.h"
#include "wal/index/wal_index.h"
#include "wal/range/record_range.h"
#include "wal/range/resolve.h"
#include "wal/reading.h"
#include "wal/workload.h"

namespace walsift {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Question {
  std::set<std::uint32_t> files = {Workload::kRare};
  std::vector<Rmgr> rmgrs = {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kHeap};
  Lsn start, end = kMaxLsn;
  Lsn all_files_after = kMaxLsn;  // once the record here has been handed out
  unsigned threads = 2;
  bool skips_idle_ends = false;
};

struct Answer {
  std::vector<BuiltRecord> records;
  std::optional<std::pair<Fault, std::uint64_t>> fault;
  std::uint64_t position = 0, last = 0;
  std::uint64_t read = 0;

  auto outcome() const { return std::tie(records, fault, position, last); }
};

class Index : public testing::Test {
 protected:
  void save(const Workload& work) const {
    work.wal.save(folder);
    let_files_settle();
  }

  // Each call is a run of its own. Without the index, it is the oracle.
  Answer ask(const Question& question, bool indexes = true) const {
    const Archive archive({.paths = {folder.path()}, .cache_folder = cache / "index"});
    return ask(archive, question, indexes);
  }

  static Answer ask(const Archive& archive, const Question& question, bool indexes = true) {
    ThreadPool pool(question.threads);
    ReadOptions options{.lineage = archive.lineage(std::nullopt), .end = question.end, .rmgrs = {}};
    options.start = std::max(question.start, archive.begin(options.lineage));
    for (const Rmgr rmgr : question.rmgrs) options.rmgrs.set(static_cast<std::size_t>(rmgr));
    bool follows_all = false;
    const auto follows = [&](RelFile file) {
      return follows_all || question.files.contains(raw(file.number));
    };
    options.indexes = indexes;
    options.skips_idle_ends = question.skips_idle_ends;
    if (indexes) options.follows = [&](const TouchedFile& touched, Lsn) { return follows(touched.file); };

    Answer answer{.read = bytes_read()};
    RecordReader reader(archive, options, pool);
    try {
      Record record;
      while (const auto chunk = reader.next()) {
        for (const RawRecord raw_record : chunk->records) {
          const bool has_block = raw_record.rmgr() == Rmgr::kHeap || raw_record.rmgr() == Rmgr::kBtree;
          if (has_block) record.decode(raw_record, *archive.identity().major);
          if (has_block && !record.blocks().empty() && !follows(record.blocks().front().file)) continue;
          answer.records.push_back(
              {raw_record.lsn.value, std::string(as_text({raw_record.data, raw_record.size()}))});
          follows_all |= raw_record.lsn == question.all_files_after;
        }
      }
    } catch (const WalError& error) {
      answer.fault = {error.fault, error.lsn.value};
    }
    answer.position = reader.position().value;
    answer.last = reader.last_record().value_or(Lsn{}).value;
    answer.read = bytes_read() - answer.read;
    return answer;
  }

  Answer expect_right(const Question& question = {}) const {
    Answer answer = ask(question);
    const Answer right = ask(question, false);
    EXPECT_EQ(answer.outcome(), right.outcome()) << question.start.text() << " to " << question.end.text();
    return answer;
  }

  static Workload with_a_rare_change(unsigned seed = 1) {
    Workload work(seed);
    work.run(2'500'000);
    work.change(Workload::kRare, Rmgr::kHeap, 3);
    work.run(2'500'000);
    work.wal.add_switch();
    return work;
  }

  std::vector<std::string> entries() const {
    std::vector<std::string> paths;
    for (const auto& file : std::filesystem::directory_iterator(cache / "index")) {
      if (file.path().filename() != "tally") paths.push_back(file.path());
    }
    return paths;
  }

  const ScratchFolder folder, cache;
};

TEST_F(Index, ASecondPassReadsLittleAndGetsTheSame) {
  save(with_a_rare_change());
  EXPECT_GT(expect_right().read, 5'000'000);
  for (const unsigned threads : {1U, 4U}) {
    const Answer again = expect_right({.threads = threads});
    EXPECT_LT(again.read, 1'000'000);
    EXPECT_GT(again.records.size(), 500);
  }
  EXPECT_LT(expect_right({.files = {}}).read, 100'000);
}

TEST_F(Index, OnlyTheEndsOfIdleTransactionsAreSkipped) {
  Workload work;
  work.xid = UINT32_MAX - 700;
  for (int i = 0; i < 6; ++i) {
    work.run(300'000);
    const std::uint32_t writer = work.xid;
    work.change(Workload::kRare);
    work.run(work.wal.below(600'000));
    const std::uint32_t next = std::exchange(work.xid, writer);
    work.commit(0, i % 2 == 0 ? 0x20 : 0);
    work.xid = next;
  }
  work.run(300'000);
  work.wal.add_switch();
  save(work);

  const Answer all = ask({}, false);
  for (const char* const index : {"cold", "warm"}) {
    const Answer some = ask({.skips_idle_ends = true});
    EXPECT_EQ(std::tie(some.position, some.last), std::tie(all.position, all.last)) << index;
    EXPECT_LT(some.records.size(), all.records.size() * 3 / 4) << index;
    std::set<Xid> writers;
    auto next = some.records.begin();
    for (const BuiltRecord& built : all.records) {
      const RawRecord record{to_bytes(built.bytes).data(), Lsn{built.lsn}};
      if (next != some.records.end() && *next == built) {
        writers.insert(record.xid());
        ++next;
      } else {
        ASSERT_TRUE(record.rmgr() == Rmgr::kTransaction && !may_reassign_files(record)) << index;
        ASSERT_FALSE(writers.contains(record.xid())) << index << " at " << record.lsn.text();
      }
    }
    EXPECT_EQ(next, some.records.end()) << index;
  }
}

TEST_F(Index, AnyRangeAfterAnyOthers) {
  Workload work;
  std::vector<std::uint64_t> places;
  for (std::size_t i = 0; i < 12; ++i) {
    work.run(work.wal.below(400'000));
    places.push_back(work.change(Workload::kRare, Rmgr::kHeap, i % 4));
    if (i == 3) work.wal.add_switch();
    if (i == 6) places.push_back(work.change(Workload::kBusy, Rmgr::kHeap, 0, 2'200'000));
    if (i == 9) places.push_back(work.wal.add(Xid{}, Rmgr::kHeap, 0x30, std::string("\xFF\x01x")));
    places.push_back(round_up(Lsn{places.back()}, kMegabyte).value);
  }
  save(work);
  const auto place = [&] {
    return Lsn{work.wal.below(2) == 0
                   ? places[work.wal.below(places.size())] + work.wal.below(2)
                   : work.wal.begin() + work.wal.below(work.wal.position() - work.wal.begin())};
  };
  for (unsigned i = 0; i < 60; ++i) {
    Question question{.start = place(), .end = i % 5 == 4 ? kMaxLsn : place(), .threads = 1 + i % 3};
    if (question.end < question.start) std::swap(question.start, question.end);
    if (i % 4 == 1) question.files = {};
    if (i % 7 == 2) question.files = {Workload::kBusy};
    if (i % 6 == 3) question.rmgrs = {Rmgr::kTransaction, Rmgr::kBtree};
    expect_right(question);
  }
}

TEST_F(Index, ThePassIsAskedAgainAfterACatalogChange) {
  Workload work;
  work.run(500'000);
  const Lsn rename{work.commit(40)};
  const std::uint64_t next = work.change(Workload::kBusy);
  work.run(700'000);
  save(work);
  for (int run = 0; run < 2; ++run) {
    const Answer answer = expect_right({.all_files_after = rename});
    EXPECT_EQ(std::ranges::count(answer.records, next, &BuiltRecord::lsn), 1);
  }
}

TEST_F(Index, ItNamesTheOldestAndNewestWriterOfAFile) {
  Workload work;
  work.change(Workload::kBusy);
  for (const std::uint32_t xid : {7U, 0U, 4'000'000'000U, 9U, 8U}) {
    work.xid = xid;
    work.change(Workload::kRare);
    work.change(Workload::kRare + 256);  // takes the same slot
  }
  save(work);
  const Archive archive({.paths = {folder.path()}});
  ThreadPool pool(1);
  const WalSource wal{archive, archive.lineage(std::nullopt), pool, 64 << 20};
  ReadOptions options = wal.read_options(Lsn{work.wal.begin()}, kMaxLsn, {Rmgr::kHeap});
  std::set<std::pair<std::uint32_t, std::uint32_t>> writers;
  options.follows = [&](const TouchedFile& touched, Lsn) {
    if (touched.file == table_file(Workload::kRare))
      writers.emplace(raw(touched.oldest_writer), raw(touched.newest_writer));
    return false;
  };
  wal.for_each_record(options, [](const Record&) { return true; });
  EXPECT_THAT(writers, ElementsAre(std::pair(4'000'000'000U, 9U)));
}

TEST_F(Index, DamageSinceThenIsFound) {
  const Workload work = with_a_rare_change();
  const std::uint64_t second = work.wal.begin() + kMegabyte;
  // The first is in the rest of a record that began in the segment before.
  for (const std::size_t offset : {40, 700'000}) {
    save(work);
    ask({});
    const std::string path = folder / work.wal.name(second);
    const auto written = std::filesystem::last_write_time(path);
    std::string bytes = work.wal.segment(second);
    bytes[offset] ^= 1;
    folder.put(work.wal.name(second), bytes);
    std::filesystem::last_write_time(path, written);
    let_files_settle();
    EXPECT_TRUE(expect_right().fault);
    EXPECT_TRUE(expect_right().fault);
  }
}

TEST_F(Index, AMissingSegmentIsFound) {
  const Workload work = with_a_rare_change();
  save(work);
  ask({});
  std::filesystem::remove(folder / work.wal.name(work.wal.begin() + kMegabyte));
  EXPECT_EQ(expect_right().fault, std::pair(Fault::kMissingSegment, work.wal.begin() + kMegabyte));
}

TEST_F(Index, TwoKnownSegmentsMustStillLink) {
  Workload one(1), other(2);
  other.run(100'000);
  for (Workload* work : {&one, &other}) {
    work->run(300'000);
    work->wal.add_switch();
    work->run(300'000);
    work->wal.add_switch();
  }
  const std::uint64_t second = one.wal.begin() + kMegabyte;
  one.wal.save(folder);
  folder.put(one.wal.name(second), other.wal.segment(second));
  let_files_settle();
  ask({.end = Lsn{second}});
  ask({.start = Lsn{second}});
  EXPECT_LT(expect_right({.start = Lsn{second}}).read, 100'000);
  EXPECT_EQ(expect_right().fault.value().first, Fault::kBadLink);
}

TEST_F(Index, AFileThatGrowsOrIsReplaced) {
  Workload work;
  const std::string name = work.wal.name(work.wal.begin()) + ".partial";
  for (int changes = 1; changes <= 3; ++changes) {
    work.run(100'000);
    work.change(Workload::kRare);
    folder.put(name, work.wal.segment(work.wal.begin()));
    if (changes < 3) let_files_settle();
    EXPECT_EQ(expect_right({.rmgrs = {Rmgr::kHeap}}).records.size(), changes);
  }
  Workload other(2);
  other.run(400'000);
  folder.put(name, other.wal.segment(other.wal.begin()));
  let_files_settle();
  EXPECT_THAT(expect_right({.rmgrs = {Rmgr::kHeap}}).records, IsEmpty());
}

TEST_F(Index, AForkCutsAKnownSegment) {
  Workload work;
  work.run(300'000);
  const Lsn fork{work.commit()};
  work.run(300'000);
  save(work);
  const std::size_t all = ask({}).records.size();
  folder.put("00000002.history", "1\t" + fork.text() + "\tno reason\n");
  EXPECT_LT(expect_right().records.size(), all * 3 / 4);
}

TEST_F(Index, ADamagedEntryIsMadeAgain) {
  save(with_a_rare_change());
  ask({});
  const std::vector<std::string> paths = entries();
  ASSERT_EQ(paths.size(), 5);
  std::string flipped = read_file(paths[0]);
  flipped[flipped.size() / 2] ^= 1;
  std::ofstream(paths[0]) << flipped;
  std::filesystem::resize_file(paths[1], 100);
  std::filesystem::copy_file(paths[2], paths[3], std::filesystem::copy_options::overwrite_existing);
  EXPECT_GT(expect_right({.files = {}}).read, 2'500'000);
  EXPECT_LT(expect_right({.files = {}}).read, 100'000);
}

TEST_F(Index, WithNoUsableFolderItLastsForTheRun) {
  save(with_a_rare_change());
  cache.put("file", "");
  for (const std::string& place : {cache / "file/index", std::string()}) {
    const Archive archive({.paths = {folder.path()}, .cache_folder = place});
    const Answer first = ask(archive, {}), second = ask(archive, {});
    EXPECT_EQ(first.outcome(), second.outcome());
    EXPECT_GT(first.read, 5'000'000);
    EXPECT_LT(second.read, 1'000'000);
  }
}

TEST_F(Index, ItIsSmallAndHoldsNoRows) {
  Workload work = with_a_rare_change();
  work.wal.add(Xid{}, Rmgr::kLogicalMessage, 0, std::string(Workload::kRowText));
  save(work);
  ask({});
  std::string all;
  for (const std::string& path : entries()) all += read_file(path);
  EXPECT_THAT(all.size(), testing::AllOf(testing::Gt(5'000), testing::Lt(50'000)));
  EXPECT_EQ(all.find(Workload::kRowText), std::string::npos);
}

TEST_F(Index, ControlRecordsThatAreTooLargeToKeepAreRead) {
  Workload work;
  work.run(100'000);
  const std::uint64_t large = work.wal.add(Xid{9}, Rmgr::kTransaction, 0, std::string(50'000, 'x'));
  work.run(100'000);
  save(work);
  ask({});
  EXPECT_EQ(std::ranges::count(expect_right().records, large, &BuiltRecord::lsn), 1);
}

TEST_F(Index, ItFindsRedoPointsAndCommitsWithoutReading) {
  Workload work;
  std::vector<StartPoint> points;
  for (int i = 0; i < 4; ++i) {
    points.push_back({work.checkpoint(), FullXid{work.xid}});
    work.run(900'000);
  }
  work.time += 60'000'000;
  const Lsn late{work.commit()};
  work.wal.add_switch();
  save(work);
  ask({});

  const Archive archive({.paths = {folder.path()}, .cache_folder = cache / "index"});
  ThreadPool pool(2);
  const WalSource wal{archive, archive.lineage(std::nullopt), pool, 64 << 20};
  WalIndex index(wal, FullXid{});
  const std::uint64_t before = bytes_read();
  const Lsn end = archive.end(wal.lineage);
  EXPECT_EQ(index.first_redo(archive.begin(wal.lineage))->point.lsn, points[0].lsn);
  EXPECT_EQ(index.before(end).lsn, points[3].lsn);
  EXPECT_EQ(index.before(end, points[1].horizon).lsn, points[1].lsn);
  EXPECT_EQ(index.back(end, 1).horizon, points[2].horizon);
  EXPECT_EQ(index.first_commit_since(work.time - 1'000'000), late);
  EXPECT_LT(bytes_read() - before, 300'000);
}

TEST_F(Index, TimesMeanTheSameInCommitsAndInRecords) {
  constexpr Timestamp kHour = 3'600'000'000;
  Workload work;
  std::vector<std::pair<Timestamp, Lsn>> hours;
  for (int hour = 0; hour < 10; ++hour) {
    work.time += kHour;
    const Timestamp time = work.time - 1000;
    hours.emplace_back(time, Lsn{work.commit()});
    work.change(Workload::kBusy, Rmgr::kHeap, 0, 900'000);
    work.commit();
    work.wal.add_switch();
  }
  save(work);
  const Archive archive({.paths = {folder.path()}});
  ThreadPool pool(1);
  const WalSource wal{archive, archive.lineage(std::nullopt), pool, 64 << 20};
  const auto [since, start] = hours[8];
  const auto [until, end] = hours[9];

  const std::uint64_t before = bytes_read();
  RecordRange records(archive, {wal.lineage, Lsn{work.wal.begin()}, kMaxLsn, since, until}, pool);
  std::vector<Lsn> places;
  for (RecordSpan span; !(span = records.next(1)).records.empty();) places.push_back(span.records[0].lsn);
  EXPECT_LT(bytes_read() - before, 5'000'000);
  ASSERT_EQ(places.size(), 4);
  EXPECT_EQ(places.front(), start);

  WalIndex index(wal, FullXid{});
  const TimeRules times{[](Lsn) { return std::nullopt; }};
  const ResolvedRange range = resolve_range({.since = since, .until = until}, {}, times, wal, index);
  EXPECT_EQ(std::pair(range.start, range.end), std::pair(start, end));
  EXPECT_THROW(resolve_range({.since = until + kHour}, {}, times, wal, index), Error);
}

}  // namespace
}  // namespace walsift
