// The entries of an export's history: batches and schema steps.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pg/ids.h"
#include "sink/columnar/layout.h"

namespace walsift {

// A file of rows.
struct BatchFile {
  std::string name;  // within the table's folder
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  std::uint32_t crc32c = 0;
  // It has taken in so many earlier batches: all those of its folder from the entry `first` on. That is 0
  // until the merger has staged it anew.
  std::uint64_t first = 0, merged = 0;
  std::string recent;  // its name until the table's folder gets it; see FileMerger
};

struct CreateStep {
  Layout layout;
  bool replaces = false;  // whatever rows a table of this name has are void
};

struct RenameStep {
  std::string to;
};

struct DropStep {
  std::string kept_as;  // empty if its rows were copied elsewhere
};

struct TruncateStep {
  std::vector<Oid> relations;  // values of `_rel`; empty for all
};

// Columns are matched by number.
struct AlterStep {
  // What an added column holds in the rows from before.
  struct Fill {
    std::int16_t column = 0;
    std::vector<Oid> relations;                     // empty for all
    std::vector<std::optional<std::string>> cells;  // one, or an array's elements; see `append_cell_text`
    std::optional<std::string> exact;
  };
  // Enum labels that were renamed, all at once.
  struct Relabel {
    std::int16_t column = 0;
    std::vector<std::string> from, to;
  };

  Layout before, after;
  std::vector<Fill> fills;
  std::vector<Relabel> relabels;
};

// The current rows of some partitions come over from another table. Columns are matched by name.
struct CopyStep {
  std::string from;
  std::vector<Oid> relations;
  Layout layout;          // of the table that receives them
  std::uint64_t seq = 0;  // their new `_seq`; their `_lsn` is the entry's
};

// The table gets the column `_unknown`.
struct MarkStep {};

// The rows from the entry's LSN on are void, as a failover has abandoned their commits.
struct RewindStep {};

// The entries of a table from one that empties it to the last with rows that take the old ones' place. They
// are all in one checkpoint, unless they are an export's initial load. Who applies them to a second table,
// and then swaps, never shows a table half full.
enum class Refill : std::uint8_t { kNone, kBegins, kContinues, kEnds };

// Neither an earlier entry nor an earlier commit has a blank deletion marker of the table.
struct FirstMarker {
  std::uint64_t entry = 0;
  Timestamp time = 0;

  bool operator==(const FirstMarker&) const = default;
};

// One item of an export's history. Applied in order of `number`, entries give the tables.
struct Entry {
  using Action = std::variant<BatchFile, CreateStep, RenameStep, DropStep, TruncateStep, AlterStep, CopyStep,
                              MarkStep, RewindStep>;

  std::uint64_t number = 0;  // from 1; only a batch that a later one has taken in is missing
  Lsn lsn;                   // of the commit; a batch's last one
  Oid oid{};
  std::string table;  // its name just before this entry
  std::string folder;
  Action action;
  Refill refill = Refill::kNone;
  Lsn refill_lsn;  // where one ends that began with a truncate: rows from before this commit were kept
  std::optional<std::uint32_t> chain;  // a checksum of this entry and all before it; the manifest sets it

  bool follows_refill() const { return refill == Refill::kContinues || refill == Refill::kEnds; }
  const BatchFile* batch() const { return std::get_if<BatchFile>(&action); }
  bool is_recent() const { return batch() != nullptr && !batch()->recent.empty(); }
};

}  // namespace walsift
