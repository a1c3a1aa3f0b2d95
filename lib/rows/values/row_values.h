// The large values of rows: finding them for a batch, and choosing those that an export keeps.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "pg/page/varlena.h"
#include "redo/scanner.h"
#include "rows/tables/schema.h"
#include "rows/values/value_choice.h"

namespace walsift {

// Finds the large values that rows point to, and decides which of them outlast the run.
//
// An update does not log a value that it leaves unchanged, so an export must keep those of its live rows, and
// may keep no other. If it takes all of a table, the chunks are kept as they come. Otherwise a value is kept
// once a committed row has shown its column. Sealed are those that only a row filter reads, and those of
// rows that it hides, as an update may let them in.
class RowValues {
 public:
  struct Row {
    Lsn lsn;
    Bytes before, after;
  };

  // `choice` is null if no value outlasts the run. `seek` is asked for a file's missing values, and returns
  // whether the store may have them now.
  RowValues(LargeValues& store, ValueChoice* choice, std::function<bool(LocalFile)> seek)
      : store_(store), choice_(choice), seek_(std::move(seek)) {}

  LargeValues& store() { return store_; }
  // Of the TOAST file of a table that is followed.
  FileRole role(const Schema& schema, LocalFile toast);
  // False if all of its values are kept as they come, and there is none.
  bool may_have_values(const Schema& schema, LocalFile toast);

  // Adds the row's values to the batch, and returns a column whose value is unknown, if there is one.
  // Without `seeks`, it takes only those that the store has.
  const Column* attach(ChangeBatch& batch, const std::shared_ptr<const Table>& table, LocalFile toast,
                       const Row& row, bool seeks);
  // For a live row that is no change. False if the store lacks one of its values.
  bool keep(const std::shared_ptr<const Table>& table, LocalFile toast, Bytes tuple);
  // For a new row whose values are in the batch already.
  void keep_loaded(const ChangeBatch& batch, const Change& change, const std::shared_ptr<const Table>& table,
                   LocalFile toast);
  // For each column, whether its values are needed.
  std::vector<bool> wanted_columns(const std::shared_ptr<const Table>& table);
  // The table has taken over another's TOAST file, with no row logged.
  void take_over(const Schema& schema, Oid table);

  // Drops the values of tables that are not selected, and of dropped or excluded columns.
  void tidy(const Schema& schema, const std::function<bool(LocalFile)>& is_followed);

 private:
  struct Held {
    Oid id;
    std::size_t column;
    std::size_t index;  // in the batch's `toast_values`
    Shelf shelf;
    bool is_old = false;  // the old row points to it
    bool stays = false;   // the new row does
  };

  const ValueChoice::TableUse& use_of(const std::shared_ptr<const Table>& table);
  const Column* gather(ChangeBatch& batch, const std::shared_ptr<const Table>& table, LocalFile toast,
                       const Row& row, bool seeks);
  Held* find(ChangeBatch& batch, const ToastPointer& pointer, LocalFile toast, std::size_t column,
             bool seeks);
  void shelve(const ChangeBatch& batch, const Change& row, const std::shared_ptr<const Table>& table,
              LocalFile toast);

  LargeValues& store_;
  ValueChoice* choice_;
  std::function<bool(LocalFile)> seek_;
  std::unordered_map<Oid, std::pair<std::shared_ptr<const Table>, ValueChoice::TableUse>> uses_;
  std::vector<Held> held_;  // of the row at hand
  ChangeBatch spare_batch_;
  Arena scratch_;
};

// Calls `visit` with each pointer and its slot.
void for_each_toast_pointer(const Table& table, Bytes tuple, auto&& visit) {
  if (tuple.empty() || !Tuple(tuple).has_toast_pointers()) return;
  const Tuple row(tuple);
  ValueWalker walker(row.values());
  for (std::size_t i = 0; i < std::min(row.column_count(), table.slots.size()); ++i) {
    if (row.is_null(i)) continue;
    const Table::Slot& slot = table.slots[i];
    const Bytes datum = walker.next(slot.storage);
    if (slot.storage.length == -1 && is_toast_pointer(datum)) visit(parse_toast_pointer(datum), slot);
  }
}

// The TOAST file of a table; none if it has none.
LocalFile toast_file_of(const Catalog& catalog, Oid table);

}  // namespace walsift
