// Chooses tables by the user's entries.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "catalog/source/publication.h"
#include "rows/filter/entry_columns.h"
#include "rows/tables/selection.h"

namespace walsift {

struct UnmatchedEntry {
  std::string name;
  std::string suggestion;  // a sentence, or empty
};

// Binds `--table` entries and those of publications to tables, and says which of a table's bindings decide.
// Threads may share it.
//
// An entry that has taken hold of a table keeps it. While the table has none of the names that it is held by,
// it takes no other entries, except more specific ones. So two tables that swap names keep their own lists.
class EntrySelector final : public Selector {
 public:
  // Throws UsageError.
  EntrySelector(std::span<const std::string> typed, std::span<const Publication> publications);
  // Only before the first table is bound.
  void add(const Publication& publication);

  Bindings bind(const Table& table, const Bindings& held) override;
  Bindings lend(const Table& partition, const Table& root) const override;
  std::vector<std::string> entries_naming(std::string_view schema, std::string_view name) const override;
  bool is_named(const Table& table) const override;
  bool covers_children(const Table& table) const override;
  bool lists_columns(const Table& table) const override;
  std::vector<std::string> remarks(const Table& table) const override;

  // The bindings that give the table its column list and row filter.
  std::vector<BoundEntry> deciders(const Table& table) const;
  // Those that publications make by the table's own name.
  Bindings published_bindings(const Table& table) const;
  // Those that publications of this whole schema make.
  Bindings schema_bindings(std::string_view schema) const;
  std::optional<std::size_t> literal_count() const;
  // The `--table` entries that have held no table so far.
  std::vector<UnmatchedEntry> unmatched() const;
  bool matches_nothing() const;

 private:
  struct Entry {
    std::string text;
    bool published = false;
    TableEntry parsed;
    std::set<std::size_t> publications;  // indexes into `via_root_`
    // What has been seen of the tables that it may mean.
    bool matched = false;
    std::optional<std::string> namesake;
    std::vector<std::string> similar;

    void note_miss(std::string_view schema, std::string_view name);
    std::string suggestion() const;
  };

  Entry& add(std::string_view text, bool published, std::string_view origin);
  const Entry& entry_of(const Binding& binding) const;
  std::vector<const Entry*> matching(std::string_view schema, std::string_view name) const;
  int rank(const Binding& binding) const;
  bool passes_to_children(const Binding& binding) const;

  Bindings offers(const Table& table) const;
  void admit(const Bindings& offered, bool published, Bindings& kept) const;
  void note_seen(const Table& table, const Bindings& bindings);
  void add_published_deciders(const Table& table, std::vector<BoundEntry>& found) const;

  std::vector<Entry> entries_;
  std::map<std::pair<bool, std::string>, std::size_t> by_text_;
  std::multimap<std::pair<std::string, std::string>, std::size_t> literals_;  // by schema and name
  std::vector<std::size_t> patterns_;
  std::vector<bool> via_root_;           // of each publication
  std::vector<std::set<Oid>> excepted_;  // of each publication
  mutable std::mutex mutex_;             // for what the entries have seen
};

}  // namespace walsift
