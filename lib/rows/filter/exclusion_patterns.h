// Leaves out tables and columns by the user's patterns.
#pragma once

#include <mutex>
#include <set>

#include "rows/filter/entry_selector.h"

namespace walsift {

struct ExclusionList {
  std::vector<std::string> tables, columns;
  std::vector<Oid> excepted;  // by the publications of all tables; only another entry selects these

  bool operator==(const ExclusionList&) const = default;
  bool empty() const { return tables.empty() && columns.empty() && excepted.empty(); }
};

// Threads may share it.
//
// A column that has matched stays out whatever it or its table is called later, and so does a table that was
// excluded by its exact name. A table pattern with a wildcard goes by the names of the moment, since a table
// that leaves `staging.*` is meant to go live. A table that looks like a successor lacks the same columns.
class ExclusionPatterns final : public Excluder {
 public:
  // `entries` are those that select tables. Throws UsageError.
  ExclusionPatterns(const ExclusionList& list, std::shared_ptr<const EntrySelector> entries);

  Exclusions exclude(const Table& table, const Exclusions& held) override;
  bool has(const Exclusion& held) const override;
  std::vector<std::string> remarks(const Table& table) const override;

  // Those that have matched nothing so far, each with its option.
  std::vector<UnmatchedEntry> unmatched() const;

 private:
  struct Pattern {
    std::string text;
    TablePattern table;
    std::optional<Wildcard> column;
    bool only = false;
    bool matched = false;
    std::optional<std::string> near_miss;

    const Exclusion* find_in(const Exclusions& exclusions) const;
    std::vector<const Table*> parents_that_pass_it_on(const Table& child) const;
    bool names(const Table& candidate) const;
    bool names_predecessor_of(const Table& candidate) const;
  };

  bool leaves_out(Pattern& pattern, const Table& table, const Exclusions& held) const;
  static std::optional<Exclusion> columns_left_out(Pattern& pattern, const Table& table,
                                                   const Exclusions& held);
  void spare_listed_columns(const Table& table, Exclusion& exclusion) const;
  bool is_excepted(const Table& table) const;

  std::vector<Pattern> patterns_;
  std::set<Oid> excepted_;
  std::shared_ptr<const EntrySelector> entries_;
  mutable std::mutex mutex_;  // for what the patterns have seen
};

}  // namespace walsift
