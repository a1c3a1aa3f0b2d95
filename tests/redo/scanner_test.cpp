#include "redo/scanner.h"

#include <gmock/gmock.h>

#include <set>

#include "redo/model_server.h"
#include "wal/wal_builder.h"

namespace walsift {
namespace {

struct Setting {
  unsigned threads;
  std::size_t memory;
  std::size_t chunk_records;
  std::optional<RedoSizes> sizes;
};

constexpr std::size_t kPlenty = 1 << 30;

const Setting kSettings[] = {
    {1, kPlenty, 1, {}},
    {2, kPlenty, 100'000, {}},
    {16, kPlenty, 500, {}},
    {2, 0, 500, {}},
    {4, kPlenty, 37, RedoSizes{8, 2000, 30'000, 0, kPlenty, kPlenty}},
    {3, 4 << 20, 1000, RedoSizes{4, 10'000, 100'000, 0, 100'000, 4 << 20}},
    // The shares run out of blocks all the time.
    {2, 0, 100'000, RedoSizes{2, 1 << 20, 8 << 20, 0, 0, 0}},
};

void feed(const std::vector<RawRecord>& records, std::size_t chunk_records, auto& taker) {
  for (std::span rest(records); !rest.empty(); rest = rest.subspan(std::min(chunk_records, rest.size()))) {
    taker.feed(std::make_shared<RecordChunk>(
        RecordChunk{rest.first(std::min(chunk_records, rest.size())), "model"}));
  }
  taker.drain();
}

// A scanner that is fed the model's records. Like a sink, it reads the tuples only later.
class ModelScan : ScanHandler {
 public:
  explicit ModelScan(const Setting& setting)
      : setting_(setting),
        archive_({.paths = {with_a_segment(folder_)}}),
        pool_(setting.threads),
        wal_{archive_, {}, pool_, setting.memory},
        scanner_(wal_, location_, {.spares_memory = true, .sizes = setting.sizes}, *this) {}

  void run(const ModelServer& server) { feed(server.records(), setting_.chunk_records, scanner_); }
  const Scanner& scanner() const { return scanner_; }

  std::vector<ModelServer::Commit> commits() const {
    std::vector<ModelServer::Commit> result;
    for (const auto& [lsn, changes] : commits_) {
      result.push_back({lsn});
      for (const PendingChange& change : changes) result.back().changes.push_back(describe(change));
    }
    return result;
  }

  Lsn stop_at = kMaxLsn;
  std::size_t borrowed = 0, sequels = 0;

 private:
  static std::string with_a_segment(const ScratchFolder& folder) {
    WalBuilder wal;
    wal.add(100);
    wal.save(folder);
    return folder.path();
  }

  FileRole role(LocalFile file) override {
    return file.number == ModelServer::kChangingFile && !follows_ ? FileRole::kSkip : FileRole::kRows;
  }

  void keep(PendingChange& change) {
    if (change.block != nullptr && change.block->lend(1, owners_)) {
      ++borrowed;
      return;
    }
    for (Bytes* const tuple : {&change.before, &change.after})
      *tuple = to_bytes(copies_.emplace_back(as_text(*tuple)));
  }

  void check_sequels(std::span<const PendingChange> run) {
    const PendingChange& head = run.front();
    if (head.sequels == 0 || head.sequels >= run.size()) return;
    const std::span<const PendingChange> rows = run.subspan(1, head.sequels);
    std::uint64_t hash_sum = 0;
    for (const PendingChange& row : rows) {
      ASSERT_TRUE(row.kind == head.kind && row.file == head.file && row.block == head.block);
      ASSERT_TRUE(row.is_plain && !row.lacks_tuple());
      hash_sum += place_hash(row.lsn, row.index);
    }
    EXPECT_EQ(head.block->hash_sum(rows), hash_sum);
    sequels += rows.size();
  }

  void commit(CommittedTransaction& transaction) override {
    std::vector<PendingChange>& changes = commits_[transaction.lsn];
    for (std::span<const PendingChange> run; !(run = transaction.changes.next_run()).empty();) {
      for (; !run.empty(); run = run.subspan(1)) {
        check_sequels(run);
        keep(changes.emplace_back(run.front()));
      }
    }
    if (transaction.lsn == stop_at) scanner_.stop();
    if (transaction.record.invalidations.empty()) return;
    follows_ = !follows_;
    scanner_.forget_roles();
  }

  Setting setting_;
  ScratchFolder folder_;
  Archive archive_;
  ThreadPool pool_;
  WalSource wal_;
  DatabaseLocation location_{ModelServer::kDatabase, ModelServer::kTablespace};
  bool follows_ = true;
  std::map<Lsn, std::vector<PendingChange>> commits_;
  std::vector<std::shared_ptr<const void>> owners_;
  std::deque<std::string> copies_;
  Scanner scanner_;
};

std::vector<ModelServer::Commit> commits_before(const ModelServer& server, Lsn end) {
  std::vector<ModelServer::Commit> commits = server.commits();
  std::erase_if(commits, [end](const ModelServer::Commit& commit) { return commit.lsn >= end; });
  return commits;
}

TEST(Scanner, GivesWhatTheServerDidWhateverTheThreadsWindowsAndMemory) {
  const ModelServer server(1, 12'000);
  ASSERT_GT(server.commits().size(), 300U);
  std::size_t borrowed = 0, sequels = 0;
  for (const Setting& setting : kSettings) {
    SCOPED_TRACE(&setting - kSettings);
    ModelScan scan(setting);
    scan.run(server);
    EXPECT_TRUE(scan.commits() == server.commits());
    EXPECT_EQ(scan.scanner().position(), server.records().back().lsn + 1);
    EXPECT_TRUE(scan.scanner().has_forgotten_pages());
    EXPECT_EQ(scan.scanner().has_left_out_pages(), setting.memory != kPlenty);
    borrowed += scan.borrowed;
    sequels += scan.sequels;
  }
  EXPECT_GT(borrowed, 1000U);
  EXPECT_GT(sequels, 100U);
}

TEST(Scanner, GivesAllCommitsBeforeARecordThatCannotBeRedoneAndNoneAfter) {
  ModelServer server(2, 3000);
  const Lsn damage = server.damage_an_update(2000);
  for (const Setting& setting : kSettings) {
    SCOPED_TRACE(&setting - kSettings);
    ModelScan scan(setting);
    EXPECT_THAT([&] { scan.run(server); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("\"model\" at " + damage.text())));
    EXPECT_TRUE(scan.commits() == commits_before(server, damage));
    EXPECT_EQ(scan.scanner().position(), damage);
  }
}

TEST(Scanner, StopsAfterTheCurrentRecordThoughRedoIsAhead) {
  const ModelServer server(3, 3000);
  const Lsn last = server.commits().at(40).lsn;
  for (const Setting& setting : kSettings) {
    SCOPED_TRACE(&setting - kSettings);
    ModelScan scan(setting);
    scan.stop_at = last;
    scan.run(server);
    EXPECT_TRUE(scan.commits() == commits_before(server, last + 1));
    EXPECT_EQ(scan.scanner().position(), last + 1);
  }
}

struct CallCounter : RedoListener {
  FileUse use_of(const TouchedFile& file, Lsn) override {
    if (file.file.number != ModelServer::kGrowingFile) return {};
    return {.file = {.number = file.file.number}, .redo = FileUse::Redo::kTuples, .lends = true};
  }
  void take_record(const Record&) override {}
  void take_changes(const FileUse&, TupleChange::Kind, Xid, std::span<PendingChange> more) override {
    ++calls;
    changes += more.size();
  }

  std::size_t calls = 0, changes = 0;
};

TEST(HeapRedo, TellsOfALoadInFewCalls) {
  const ModelServer server(5, 6000);
  for (const std::size_t append_limit : {std::size_t{0}, SIZE_MAX}) {
    ThreadPool pool(2);
    CallCounter counter;
    const RedoSizes sizes{2, 100'000, 200'000, 0, kPlenty, kPlenty};
    HeapRedo redo(*find_major(17), pool, {.sizes = sizes, .append_limit = append_limit}, counter);
    feed(server.records(), 100'000, redo);
    EXPECT_GT(counter.changes, 1000U);
    EXPECT_LT(counter.calls, counter.changes / 4);
  }
}

// Keeps every page, and wants no changes.
struct PageKeeper : RedoListener {
  FileUse use_of(const TouchedFile& file, Lsn) override {
    return {.file = {.number = file.file.number}, .redo = FileUse::Redo::kPages};
  }
  void take_record(const Record&) override {}
};

TEST(HeapRedo, LeavesTheSamePagesWhateverTheShares) {
  const ModelServer server(4, 3000);
  std::set<std::vector<std::string>> results;
  for (const Setting& setting : kSettings) {
    ThreadPool pool(setting.threads);
    PageKeeper keeper;
    const RedoSizes sizes = setting.sizes.value_or(RedoSizes::fitting(setting.threads, setting.memory));
    HeapRedo redo(*find_major(17), pool, {.sizes = sizes}, keeper);
    feed(server.records(), setting.chunk_records, redo);
    EXPECT_EQ(redo.block_count({.number = Oid{101}}), ModelServer::kBlocks);
    std::vector<std::string> tuples;
    for (std::uint32_t block = 0; block < ModelServer::kBlocks; ++block) {
      const HeapPage* const page = redo.find({.number = Oid{101}}, Oid{101}, block);
      ASSERT_NE(page, nullptr);
      for (std::uint16_t offset = 1; offset <= ModelServer::kOffsets; ++offset)
        tuples.emplace_back(as_text(page->tuple(offset).bytes()));
    }
    results.insert(tuples);
  }
  EXPECT_EQ(results.size(), 1U);
}

}  // namespace
}  // namespace walsift
