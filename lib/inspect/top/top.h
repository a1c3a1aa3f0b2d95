// Counts WAL by what wrote it.
#pragma once

#include <string>
#include <vector>

#include "inspect/common/volume.h"
#include "inspect/top/top_chart.h"
#include "wal/range/record_range.h"

namespace walsift {

class RelationNames;

enum class TopBy : std::uint8_t {
  kTable,     // with its indexes and TOAST table
  kRelation,  // each of those apart
  kDatabase,
  kType,
  kTransaction,
};

struct TopOptions {
  RangeOptions range;
  TopBy by = TopBy::kTable;
  std::size_t limit = 15;
  const RelationNames* names = nullptr;  // without them, files and databases go by their numbers
};

struct TopRow {
  std::string name;  // in brackets if it stands for records that have no such thing
  Volume volume;
  std::string database;  // of a table or a relation, if names are shown with theirs
};

struct TopReport {
  Lsn start, end;  // of the first record and after the last
  Volume total;
  std::vector<TopRow> rows;  // the largest first
  Volume others;             // what the limit left out
  TopChart chart;
  std::vector<Error> damage;  // that was passed over
};

// Finds what wrote the WAL of a range.
TopReport measure_wal(const Archive& archive, const TopOptions& options, ThreadPool& pool);

}  // namespace walsift
