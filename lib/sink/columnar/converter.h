// Row changes as blocks of typed columns.
#pragma once

#include <set>

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/object_pool.h"
#include "rows/filter/table_filter.h"
#include "sink/columnar/cell_writer.h"

namespace walsift {

class FilteredReader;
struct ChangeSlice;

// Something in one transaction cannot be exported. All before it can.
class TransactionError : public Error {
 public:
  TransactionError(Lsn commit, Error error) : Error(std::move(error)), commit_(commit) {}
  Lsn commit() const { return commit_; }

 private:
  Lsn commit_;
};

// One version of an exported table.
struct Destination {
  Oid oid{};
  std::string name, folder;
  Layout layout;
  std::vector<Field> fields;  // all of them
  Audience audience{};
};

// How the rows of one version of a table or partition reach their destination.
struct Plan {
  struct Source {
    std::size_t column;  // of `table`
    CellWriter writer;
    bool is_identity;
  };

  // `to` was made from the root of `source`.
  Plan(std::shared_ptr<const Table> source, std::shared_ptr<const Destination> to);

  std::shared_ptr<const Table> table;
  std::shared_ptr<const Destination> destination;
  std::vector<Source> sources;       // for each column of the layout
  std::vector<std::size_t> telling;  // the columns of `table` whose change leaves a marker
  bool undoes = false;               // a row that it deletes never was, and is not kept as a deleted one
};

// The row changes of a batch that are to be converted, each with its plan.
struct PlannedRows {
  // Adjacent changes that share a plan.
  struct Run {
    std::uint32_t plan, begin, end;
  };

  std::vector<std::shared_ptr<const Plan>> plans;  // one may be listed twice
  std::vector<Run> runs;

  void add(const std::shared_ptr<const Plan>& plan, std::size_t begin, std::size_t end) {
    if (runs.empty() || runs.back().end != begin || plans[runs.back().plan] != plan) start_run(plan, begin);
    runs.back().end = static_cast<std::uint32_t>(end);
  }

 private:
  void start_run(const std::shared_ptr<const Plan>& plan, std::size_t index);
};

struct ConvertedRows {
  std::shared_ptr<const Destination> destination;
  Block block;
  Lsn first_commit, last_commit;
  std::vector<std::uint64_t> inexact;     // for each column, how many values went to `_exact`
  std::set<std::int16_t> stand_ins;       // the attnums of those with a cell that other values may share
  std::uint64_t unknown = 0;              // values
  std::optional<Timestamp> first_marker;  // the commit time of the first row that is a blank marker
  bool has_later_versions = false;        // updates or deletes
};

// Turns row changes into blocks. Threads may share one.
class Converter {
 public:
  explicit Converter(TableFilter filter);
  ~Converter();

  // Those of `rows` that lie in the slice. One result for each destination.
  std::vector<ConvertedRows> convert(const ChangeBatch& batch, const PlannedRows& rows, ChangeSlice& slice);

 private:
  const TableFilter filter_;
  ObjectPool<FilteredReader> readers_;
};

// The column of `table` that feeds a field of its root's layout; they are matched by name. Throws if none
// does.
std::size_t source_column(const Table& table, const Field& field);

// The `_seq` of a change's row. Its tombstone has one less. It is below 2^63, as some readers of Parquet
// know only signed numbers.
std::uint64_t row_sequence(const Change& change);

}  // namespace walsift
