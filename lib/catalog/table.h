// The definitions of tables, as the decoder and the sinks use them.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/binding.h"
#include "pg/types/type.h"

namespace walsift {

struct Column {
  // What a row holds that was written before the column was added (attmissingval).
  struct Default {
    Value::State state = Value::State::kNull;
    std::string bytes;

    Value value() const { return {state, to_bytes(bytes)}; }
  };

  std::string name;
  std::int16_t number = 0;  // attnum: it outlasts renames and type changes
  std::shared_ptr<const Type> type;
  std::int32_t typmod = -1;  // the column's, else its domain's
  Oid collation{};
  bool not_null = false;
  char identity = 0;  // attidentity: 'a' always, 'd' by default
  bool generated = false;
  Default missing;
};

// One version of a table's definition. Immutable: a schema change makes a new one. Names are UTF-8.
struct Table {
  // A position in the stored tuple. Dropped and virtual columns have a slot but no column.
  struct Slot {
    Storage storage;
    std::int16_t column = -1;  // index into `columns`
  };

  // Why WAL does not hold its rows, other than that it is unlogged.
  enum class Elsewhere : std::uint8_t { kNo, kOtherMethod, kUnknownMethod, kCitus };

  Oid oid{};
  std::string schema;
  std::string name;
  char kind = 'r';     // relkind: 'r' table, 'm' materialized view, 'p' partitioned table
  bool logged = true;  // whether WAL holds its rows
  Elsewhere elsewhere = Elsewhere::kNo;
  bool holds_batches = false;  // it is where TimescaleDB keeps the compressed rows of a chunk
  std::vector<Column> columns;
  std::vector<Slot> slots;
  // Indexes into `columns`: the primary key, else the replica identity index, else a unique one; or empty.
  std::vector<std::size_t> key;
  bool key_deferrable = false;
  Oid key_index{};                    // set if the key is a mere unique index, which nobody has declared one
  char replica_identity = 0;          // relreplident; 0 if the snapshot lacks it
  std::vector<std::size_t> identity;  // the columns of the index that serves as that, if any
  bool default_collation_is_c = false;  // the database's
  std::shared_ptr<const Table> parent;  // of a partition or chunk; its columns may be in another order
  std::vector<std::shared_ptr<const Table>> inherits;  // the parents of a table that is no partition
  std::vector<std::string> virtual_columns;            // generated on reading, so no row holds them
  Bindings bindings;                                   // the decoder adds them
  Exclusions exclusions;                               // and these
  // In a database that began as a copy: a version for each name that it, a former parent or one of its
  // columns has had, the oldest first. Each has no more than that name, or that column.
  std::vector<std::shared_ptr<const Table>> earlier;

  // Null if it has no stored column of this attnum.
  const Column* column(std::int16_t number) const {
    const auto found = std::ranges::lower_bound(columns, number, {}, &Column::number);
    return found == columns.end() || found->number != number ? nullptr : &*found;
  }
  const Column* column_named(std::string_view wanted) const {
    const auto found = std::ranges::find(columns, wanted, &Column::name);
    return found == columns.end() ? nullptr : &*found;
  }
  bool is_bound() const { return !std::ranges::all_of(bindings, &Binding::lent); }
  bool is_excluded() const { return std::ranges::any_of(exclusions, &Exclusion::whole_table); }
  bool excludes(const Column& column) const {
    return std::ranges::any_of(exclusions,
                               [&](const Exclusion& each) { return each.columns.contains(column.number); });
  }
  const Table& root() const { return parent ? parent->root() : *this; }
  std::string qualified_name() const { return schema + "." + name; }
};

}  // namespace walsift
