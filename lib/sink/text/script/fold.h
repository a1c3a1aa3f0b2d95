// Folds all the changes of one row into one, so that a script can apply them in any order, as a set.
//
// A change continues a row if it starts from that row's identity: its key or, without one, all its values.
// Within a transaction, rows that are not the same can pass through one identity, as in `SET n = n + 1`,
// unless a key that is not deferrable prevents it. There the address must match too.
//
// The rows lie in a temporary file. Memory holds only the place of each, and the hash of its identity.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/spill_file.h"
#include "rows/change.h"
#include "sink/text/script/cell.h"

namespace walsift {

struct FoldedRow {
  struct Field {
    bool touched = false;  // by an insert or an update
    Cell first;            // if it is touched
    Cell last;

    const Cell& before() const { return touched ? first : last; }
    bool changed() const { return touched && first != last; }
  };

  bool existed = false, exists = false;
  // The number of a column that a change found otherwise than the one before had left it, or 0.
  std::int16_t interrupted = 0;
  Lsn lsn;                    // of the last change
  std::vector<Field> fields;  // one for each of `FoldedTable::columns`
};

class FoldedTable {
 public:
  // A change, with an empty image where it has none.
  struct Step {
    const Change& change;
    bool has_before = false, has_after = false;
    std::span<const Value> before, after;
    std::span<const std::size_t> set_columns;  // those of which an update counts; ascending
  };

  explicit FoldedTable(SpillFile& spill) : spill_(spill) {}

  // Comes before the changes of each version of the table. Throws if a column has got another type.
  void adopt(const Table& table, std::span<const std::size_t> chosen_columns);
  // Notes what the rows so far hold in new columns. A later version may have forgotten it, and a rewrite
  // gives each row a value of its own.
  void note_defaults(const Table& table, bool is_rewritten);

  // Returns the row's index.
  std::size_t add(const Step& step);
  // The row goes on one of another partition.
  void continue_row(std::size_t index, const FoldedTable& other, std::size_t other_index);
  // A change that was not chosen, which may give the key of one of the rows to another row.
  void watch(const Change& change, std::span<const Value> before, std::span<const Value> after);
  void clear();

  const Table& table() const { return table_; }
  const std::vector<std::size_t>& columns() const { return columns_; }  // indexes into the table's
  const Column& column(std::size_t i) const { return table_.columns[columns_[i]]; }
  bool has_key() const { return !key_.empty(); }
  bool is_key(std::size_t i) const;
  bool identifies(std::size_t i) const { return !has_key() || is_key(i); }

  // Whether `watch` can matter: only an update leaves some of a row's values unchecked.
  bool needs_watching() const { return has_key() && has_updates_; }
  // Another row has taken its key. One that came back just as it had left counts as the same.
  bool is_replaced(std::size_t index) const { return replaced_.contains(index); }

  std::size_t size() const { return rows_.size(); }
  void read(std::size_t index, FoldedRow& row) const;

 private:
  struct Place {
    std::size_t row = 0;
    std::uint64_t identity = 0;
  };

  void refuse_new_types(const Table& table) const;
  void reshape(const Table& earlier, const std::vector<std::size_t>& earlier_columns);
  void read_image(std::span<const Value> values, std::vector<Cell>& cells);
  std::optional<std::size_t> take_row(const Change& change);
  bool load_if_same(std::size_t index);
  void begin_row(const Step& step);
  void apply(const Step& step);
  std::optional<std::uint64_t> identity_of(const FoldedRow& row) const;
  std::optional<std::uint64_t> hash_of(const Table& version, std::span<const Value> values, bool of_key);
  void enter_transaction(Lsn commit);
  void settle(Place place);
  void write(std::size_t index, const FoldedRow& row);

  SpillFile& spill_;
  Table table_;
  std::vector<std::size_t> columns_;
  std::vector<std::int16_t> key_;  // column numbers; empty if the table has had another key, or none
  std::map<std::int16_t, Cell> defaults_;

  std::vector<SpillFile::Extent> rows_;
  std::unordered_multimap<std::uint64_t, std::size_t> by_identity_;
  std::unordered_map<std::uint64_t, Place> by_address_;  // the rows that the current transaction wrote
  Lsn commit_;

  bool has_updates_ = false;
  std::unordered_map<std::size_t, std::uint64_t> departed_;  // the hash of each row as it left its key
  std::unordered_set<std::size_t> replaced_;

  FoldedRow row_;
  std::vector<Cell> before_, after_;
  mutable Buffer bytes_;
};

}  // namespace walsift
