// The listing of records and pages.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "inspect/dump/record_filter.h"
#include "inspect/dump/statistics.h"
#include "wal/range/record_range.h"

namespace walsift {

struct DumpOptions {
  RangeOptions range;
  // As in pg_waldump, it is an error if the WAL ends before the range does, or if the range has no record.
  bool strict = false;
  RecordFilter filter;
  std::optional<std::uint64_t> limit;

  bool json = false;
  bool quiet = false;
  bool block_details = false;
  std::optional<Statistics::Detail> statistics;
  std::string image_folder;
  const RelationNames* names = nullptr;

  bool follow = false;
  bool keep_going = false;
  const std::atomic<bool>* interrupted = nullptr;  // ends the run as if the range ended there

  std::function<void(const std::string&)> on_note;
  std::function<void(const Error&)> on_damage;  // that the run goes on after
};

// Prints the records or their statistics. False if it went on past damage; other failures throw, after all
// that precedes them has been written.
bool dump_records(Archive& archive, const DumpOptions& options, ThreadPool& pool, File& out);

// Prints the headers of the range's segments and pages.
void dump_pages(const Archive& archive, const DumpOptions& options, ThreadPool& pool, File& out);

}  // namespace walsift
