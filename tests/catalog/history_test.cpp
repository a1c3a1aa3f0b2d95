// The history of a catalog, on the WAL of testdata/captures.

#include <gmock/gmock.h>

#include "base/file.h"
#include "catalog/history/catalog_scan.h"
#include "catalog/history/ddl_classifier.h"
#include "catalog/history/file_names.h"
#include "catalog/history/roll.h"
#include "catalog/table_builder.h"
#include "storage/io/inflate.h"

namespace walsift {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Not;

// Each user table with its columns, such as "public.items(id name)".
std::vector<std::string> tables_in(const Catalog& catalog) {
  std::vector<std::string> tables;
  TableBuilder builder(catalog);
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    if (!is_user_table(relation)) continue;
    const Table& table = *builder.table(relation.oid)->table;
    std::string text = table.qualified_name() + "(";
    for (const Column& column : table.columns)
      text += column.name + (&column == &table.columns.back() ? ")" : " ");
    tables.push_back(text);
  }
  return tables;
}

class CapturedHistory : public testing::TestWithParam<int> {
 protected:
  Snapshot snapshot(const std::string& name) const {
    const std::string path = folder_ + "/" + name + ".json.zst";
    return snapshot_from_json(read_all(*inflate_if_packed(memory_stream(path, read_file(path))), SIZE_MAX),
                              path);
  }

  // From the first snapshot on. It adds the catalogs' files to `first_`.
  CatalogHistory history(std::size_t memory) {
    WalSource wal = wal_;
    wal.memory = memory;
    WalIndex index(wal, before_.moment.xids->xmax);
    const HistoryRequest request{&first_, [](FullXid, Lsn) { return true; }};
    return std::move(read_catalog_histories(wal, index, {&request, 1},
                                            {index.before(start_), kMaxLsn, before_.moment.xids->xmax})
                         .front());
  }

  std::string folder_ = WALSIFT_TESTDATA "/captures/" + std::to_string(GetParam());
  Archive archive_{{.paths = {folder_ + "/wal"}}};
  ThreadPool pool_{1};
  WalSource wal_{archive_, archive_.lineage(std::nullopt), pool_, 64 << 20};
  Snapshot before_ = snapshot("before");
  Catalog first_ = before_.catalog;
  Lsn start_ = before_.moment.latest;
};

INSTANTIATE_TEST_SUITE_P(Majors, CapturedHistory, testing::Values(12, 18));

TEST_P(CapturedHistory, LeadsFromOneSnapshotToTheOtherAndBack) {
  const Snapshot after = snapshot("after");
  ASSERT_NE(tables_in(before_.catalog), tables_in(after.catalog));
  const RolledCatalog forwards = roll_catalog(before_, wal_, after.moment.latest);
  const RolledCatalog backwards = roll_catalog(after, wal_, start_);
  EXPECT_EQ(tables_in(forwards.catalog), tables_in(after.catalog));
  EXPECT_EQ(tables_in(backwards.catalog), tables_in(before_.catalog));
  EXPECT_FALSE(forwards.doubt || backwards.doubt);
}

TEST_P(CapturedHistory, AVersionHasJustTheCommitsBeforeItsLsn) {
  Lsn moved;
  history(wal_.memory).commits.for_each(start_, [&](const CatalogCommit& commit) {
    for (const LoggedCatalogChange& logged : commit.changes) {
      const auto *const was = logged.change.before_as<ClassRow>(), *const is =
                                                                       logged.change.after_as<ClassRow>();
      if (was && is && is->name == "items" && was->schema != is->schema) moved = commit.lsn;
    }
  });
  const std::string columns = "items(id name price size tags)";
  EXPECT_THAT(tables_in(roll_catalog(before_, wal_, moved).catalog), Contains("public." + columns));
  EXPECT_THAT(tables_in(roll_catalog(before_, wal_, moved + 1).catalog), Contains("stock." + columns));
}

TEST_P(CapturedHistory, IsTheSameWhenItSpills) {
  const auto changes_of = [&](const CatalogHistory& read) {
    std::vector<std::pair<Lsn, Lsn>> changes;
    read.commits.for_each(start_, [&](const CatalogCommit& commit) {
      for (const LoggedCatalogChange& logged : commit.changes) changes.emplace_back(commit.lsn, logged.lsn);
    });
    return changes;
  };
  const auto in_memory = changes_of(history(wal_.memory));
  EXPECT_THAT(in_memory, Not(IsEmpty()));
  EXPECT_EQ(changes_of(history(6000)), in_memory);
}

TEST_P(CapturedHistory, TellsARewriteFromATruncation) {
  const CatalogHistory read = history(wal_.memory);
  Catalog catalog = first_;
  std::vector<std::pair<std::string, NewFile::Cause>> found;
  read.commits.for_each(start_, [&](const CatalogCommit& commit) {
    DdlClassifier classifier;
    for (const auto& [lsn, change] : commit.changes) {
      const std::optional<NewFile> file = classifier.take(catalog, change, lsn);
      if (file && is_user_table(*change.after_as<ClassRow>()))
        found.emplace_back(change.after_as<ClassRow>()->name, file->cause);
      catalog.apply(change);
    }
  });
  EXPECT_THAT(found, ElementsAre(std::pair("items", NewFile::Cause::kRewritten),
                                 std::pair("visits_new", NewFile::Cause::kEmptied)));
}

TEST_P(CapturedHistory, GivesAFileTheNameThatItHadThen) {
  const CatalogHistory read = history(wal_.memory);
  const FileNames names(first_, read, start_);
  const auto& relations = first_.all<ClassRow>();
  const ClassRow& items =
      std::ranges::find_if(relations, [](const auto& each) { return each.second.name == "items"; })->second;
  const RelFile file{first_.placement.tablespace, first_.placement.database, items.file_number};
  EXPECT_EQ(names.find(file, start_)->name.qualified(), "public.items");
  EXPECT_EQ(names.find(file, read.end)->name.qualified(), "stock.items");
}

TEST(DdlClassifier, TellsASwapOfFilesFromAMove) {
  const ClassRow one{.oid = Oid{20001}, .file_number = Oid{31}, .persistence = 'p', .kind = 'r'};
  const ClassRow two{.oid = Oid{20002}, .file_number = Oid{32}, .persistence = 'p', .kind = 'r'};
  Catalog catalog;
  catalog.put(one);
  catalog.put(two);
  DdlClassifier classifier;
  const auto give = [&](ClassRow row, LocalFile file) {
    const ClassRow was = *catalog.find<ClassRow>(row.oid);
    row.tablespace = file.tablespace;
    row.file_number = file.number;
    const std::optional<NewFile> found = classifier.take(catalog, {was, row}, Lsn{1});
    catalog.apply({was, row});
    return found.value().cause;
  };
  EXPECT_EQ(give(one, two.file()), NewFile::Cause::kSwapped);
  EXPECT_EQ(give(two, one.file()), NewFile::Cause::kSwapped);
  EXPECT_EQ(give(two, {Oid{16400}, Oid{33}}), NewFile::Cause::kMoved);
}

}  // namespace
}  // namespace walsift
