// The user's entries, applied to tables.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "rows/decode.h"
#include "rows/filter/exclusion_patterns.h"

namespace walsift {

class Predicate;
struct Published;

// What the entries ask of one version of a table.
struct TablePlan {
  std::vector<std::size_t> columns;         // ascending indexes into the table's columns
  std::shared_ptr<const Predicate> filter;  // null for all rows
  std::set<std::string> filtering_entries;  // those that it was made from
  bool lists_columns = false;               // so one that is added stays out
};

// The tables, columns and rows that `--table` entries and publications choose, less the exclusions. Copies
// share their state, and threads may share a copy.
class TableFilter {
 public:
  // No entries choose every user table. Throws UsageError.
  explicit TableFilter(std::vector<std::string> entries = {}, ExclusionList exclusions = {});
  TableFilter(std::vector<std::string> entries, ExclusionList exclusions, const Published& published);

  // The publications' too.
  const std::vector<std::string>& entries() const { return state_->texts; }
  // Sorted, and with what the publications except.
  const ExclusionList& exclusions() const { return state_->exclusions; }
  bool has_every_table() const { return entries().empty() && exclusions().tables.empty(); }
  // What other exclusions would make of the same entries. Null for none.
  std::shared_ptr<ExclusionPatterns> excluder_for(const ExclusionList& exclusions) const;
  // Publications hold the tables that they have in the snapshot, whatever those are called at another time.
  Selection selection() const;

  // For a database that began as a copy. Call it before `selection`.
  void trace_names(std::shared_ptr<const Renames> renames) const { state_->renames = std::move(renames); }
  // A publication no longer lists a table that was dropped, but an export must follow it up to there. This
  // takes back such entries from those that an earlier run has bound. Call it before `selection`.
  void keep_dropped_tables(const BindingsByTable& saved) const;

  // For a table that the selection has bound. Throws UsageError if a column list or a row filter does not
  // suit it.
  TablePlan plan(const Table& table) const;

  // The `--table` entries that the selection has matched with no table so far.
  std::vector<UnmatchedEntry> unmatched() const { return state_->selector->unmatched(); }
  bool matches_nothing() const { return state_->selector->matches_nothing(); }
  // The same for exclusions; each name begins with its option.
  std::vector<UnmatchedEntry> unmatched_exclusions() const;

 private:
  struct State {
    std::vector<std::string> texts;
    std::shared_ptr<EntrySelector> selector;
    ExclusionList exclusions;
    std::shared_ptr<ExclusionPatterns> excluder;
    std::shared_ptr<const Renames> renames;
    BindingsByTable published;
    std::map<Oid, Bindings> schemas;
    std::set<Oid> in_snapshot;
    bool has_publications = false;
  };

  std::shared_ptr<State> state_;
};

}  // namespace walsift
