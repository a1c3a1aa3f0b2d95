// The definition of a table in ClickHouse, parsed and printed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sink/clickhouse/sql_reading.h"
#include "sink/columnar/layout.h"

namespace walsift {

inline constexpr std::string_view kOwnerPrefix = "walsift: ", kLowCardinality = "LowCardinality(";
// Or a power cut could take rows that the ledger has already counted.
inline constexpr std::string_view kDurableSettings = "fsync_after_insert = 1, fsync_part_directory = 1";

// What every stamp has before the export's id, and what follows the stamp of a table that awaits no draft.
inline constexpr std::string_view kHolderLabel = " of export ", kColumnsLabel = "Columns: ";

// A table in ClickHouse, but for its name and its engine.
//
// The comment of `_version` is walsift's note on the table: whose it is, the last thing done to it, and which
// columns are the source's. So it moves with the table, in the same move.
struct TableDefinition {
  enum class Origin : std::uint8_t { kSource, kWalsift, kUser };

  struct Column {
    std::string name, type;
    sql::Clauses clauses;  // DEFAULT, CODEC, TTL and so on
    Origin origin = Origin::kUser;
    std::int16_t number = 0;  // in the source, if that is known
  };
  // An index, a projection or a constraint.
  struct Element {
    std::string head;  // "INDEX by_day"
    std::string body;
  };

  std::vector<Column> columns;
  std::vector<Element> elements;
  sql::Clauses clauses;               // ORDER BY, TTL, SETTINGS and so on
  std::string owner;                  // see `owner_comment`; empty if walsift did not make the table
  std::string stamp;                  // a sentence, or nothing
  bool awaits_draft = false;          // one was begun to take its place
  std::vector<std::string> designed;  // see designed.h; it is kept in the comment of `_seq`

  // Of one that was read from the server.
  std::string checksum;
  std::string holder;      // the export that wrote the note's stamp, if there is one
  bool has_views = false;  // materialized ones

  // What walsift makes where there is no table yet.
  static TableDefinition plain(const Layout& layout, std::string owner);
  // From `create_table_query` of system.tables.
  static TableDefinition parse(std::string_view query);

  const Column* find(std::string_view name) const;
  std::string clause(std::string_view keyword) const;  // empty if it is missing
  // Takes the columns of `layout`, and no others, for the source's.
  void number_columns(const Layout& layout);

  std::string note() const;
  std::string_view engine_arguments() const;
  std::string column_list() const;  // in brackets
  std::string clause_list() const;  // what follows the engine
};

// Whether it is one of ours that no INSERT names.
inline bool is_computed(std::string_view column) { return column == "_version" || column == kHiddenFlag; }
// It is the one change of a type under which batches still load.
std::string without_low_cardinality(std::string type);

// What a deletion marker holds in a column that is no part of the key, as in `CellWriter::append_blank`.
std::string blank_value(const Field& field);
std::string default_value(const Field& field);

}  // namespace walsift
