// The list of what an export holds, and its position.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rows/decode.h"
#include "rows/filter/exclusion_patterns.h"
#include "rows/source/load_point.h"
#include "sink/columnar/mapping.h"
#include "sink/export/design_ties.h"
#include "sink/export/entry.h"

namespace walsift {

// Where a design would put a table that the export lacked at its beginning.
struct IdlePlace {
  std::string design, name, database;

  bool operator==(const IdlePlace&) const = default;
};

// The choices that shape an export's content.
struct ExportSettings {
  std::string format;
  std::vector<std::string> tables;  // table entries as they were given; none for every table
  MappingOptions mapping;
  bool initial_load = false;
  std::optional<Lsn> start;
  std::optional<Timestamp> since;
  ExclusionList exclusions;
  std::vector<IdlePlace> idle_places;
};

// Why the export does not follow a table. Its exported rows, if it has any, stand as of `since`.
struct SetAside {
  Lsn since;                  // every commit before this is in its rows
  Lsn refused;                // the last commit that left it without rows
  std::string cause;          // what took its rows
  std::string obstacle;       // why no backup supplied them; empty if that is worth another attempt
  bool unlogged = false;      // no backup has them before the table is logged again
  std::uint32_t held_by = 0;  // the loader that cannot take its rows, and that will ask for them once it can

  bool operator==(const SetAside&) const = default;
  bool awaits_backup() const { return !unlogged && held_by == 0; }
};

// What a table holds that the first release exported otherwise.
struct LaterForms {
  bool prints_types = false;  // geometry, geography or aclitem, which that gave as stored bytes
  bool has_chunks = false;    // it is a hypertable, with the rows of its chunks

  bool operator==(const LaterForms&) const = default;
};

// A table that the export has or had.
struct ExportedTable {
  Oid oid{};
  std::string schema, source_name;
  std::string folder;
  std::string name;                            // empty once it has left the export
  std::vector<std::string> kept_as;            // the names under which its rows stayed when it left
  Lsn loaded_at;                               // its initial load covers all commits before this
  Timeline loaded_timeline = 0;                // of those commits, if the export had not got that far
  bool loading = false;                        // its initial load has begun, and rows are still to come
  bool addresses_moved = false;                // the `_tid` of its exported rows is out of date
  std::vector<Binding::ColumnName> as_string;  // the columns that --as-string options stand for
  std::optional<FirstMarker> first_marker;     // since it was loaded
  Lsn reloaded_from;                           // the end of the backup from which the user last reloaded it
  std::optional<SetAside> set_aside;
  LaterForms forms;
  std::optional<std::vector<std::int16_t>> key;  // the attnums that its exported rows go by
  std::vector<std::int16_t> stand_ins;           // see StandIns
  DesignTies ties;
  // These matter to TTLs, and so only in Native exports.
  std::vector<std::int16_t> expiring;  // the attnums by which one that was added in ClickHouse deletes
  bool is_dated = false;               // rows from a backup have its time, where the first release gave 1970
  bool only_inserts = false;           // no row has a second version
  std::optional<Layout> layout;        // the latest, of a table that has or had a design
};

// The entries that follow a table or partition. None once they have let go of it.
struct BoundTable {
  Oid oid{};
  Bindings bindings;

  bool operator==(const BoundTable&) const = default;
};

// A ResumePoint, with its state in a file of its own.
struct Position {
  Lsn next, restart;
  Timeline timeline = 0;
  std::uint64_t state = 0;  // the checkpoint that wrote the file; 0 for none
  Witness witness;
  std::optional<RowAddress> loading;  // the initial load, as of `next`, has got only this far

  bool operator==(const Position&) const = default;
};

// What one checkpoint adds: a line of the journal.
struct ManifestUpdate {
  std::uint64_t checkpoint = 0;
  Position position;
  std::optional<ExportSettings> settings;
  std::vector<ExportedTable> tables;
  std::vector<BoundTable> bindings;
  std::vector<Entry> entries;
};

// Commits before `next` are in an export, and the last of them is of `timeline`.
struct Reach {
  Lsn next;
  Timeline timeline = 0;
};

// See docs/formats.md for the format.
struct Manifest {
  static constexpr int kVersion = 1;
  // While it has something that a reader of version 1 would misread, such as a part for the whole.
  static constexpr int kLatestVersion = 2;

  std::string id;  // random: it tells exports apart in ClickHouse
  SourceIdentity source;
  ExportSettings settings;
  std::uint64_t checkpoint = 0;  // how many there were
  Position position;
  Lsn began;  // the position of the first checkpoint; 0 if an earlier release made that
  std::map<Oid, ExportedTable> tables;
  BindingsByTable bindings;
  std::uint64_t pruned = 0;  // entries up to this number are no longer listed
  std::uint32_t pruned_chain = 0;
  std::vector<Entry> entries;
  bool has_merged = false;  // so the entries' numbers have holes
  bool has_recent = false;
  bool has_rewound = false;

  int version() const;
  // Its position, or that of the table which a later backup has put furthest ahead.
  Reach reach() const;
  bool has_undated_rows(const ExportedTable& table) const {
    return !table.is_dated && (settings.initial_load || table.loaded_at != Lsn{});
  }
  std::uint64_t last_number() const { return entries.empty() ? pruned : entries.back().number; }
  std::span<const Entry> after(std::uint64_t number) const;
  // That entry or, if it is no longer listed, the next one.
  const Entry& entry(std::uint64_t number) const { return after(number - 1).front(); }
  const Entry* find(std::uint64_t number) const;
  // At a listed entry from `pruned` on. Two copies of an export that agree in it have the same history up to
  // there.
  std::uint32_t chain(std::uint64_t number) const;
  // Gives entries that are to follow the last one their `chain`, unless they have it.
  void link(std::vector<Entry>& added) const;

  // Ignores an update that it already has, and throws if one in between is missing.
  void apply(ManifestUpdate update);
  // Puts merged batches in the place of their members, unless that has been done.
  void take_merged(std::span<const Entry> merged);
  void forget_up_to(std::uint64_t number);
};

}  // namespace walsift
