#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rows/decode.h"

namespace walsift {

class Predicate;
struct Published;

// What the entries ask of one version of a table.
struct TablePlan {
  std::vector<std::size_t> columns;         // ascending indexes into the table's columns
  std::shared_ptr<const Predicate> filter;  // null for all rows
};

struct UnmatchedEntry {
  std::string name;
  std::string suggestion;  // a sentence, or empty
};

// The tables, columns and rows that `--table` entries and publications choose. Copies share their state, and
// threads may share a copy.
class TableFilter {
 public:
  // No entries choose every user table. Throws UsageError.
  explicit TableFilter(std::vector<std::string> entries = {});
  TableFilter(std::vector<std::string> entries, const Published& published);

  // The publications' too.
  const std::vector<std::string>& entries() const;
  Selection selection() const;

  // Throws UsageError if a column list or a row filter does not suit the table.
  TablePlan plan(const Table& table) const;

  // The `--table` entries that the selection has matched with no table so far.
  std::vector<UnmatchedEntry> unmatched() const;
  bool matches_nothing() const { return !entries().empty() && unmatched().size() == entries().size(); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace walsift
