#include "sink/export/restored_values.h"

#include <set>

#include "redo/values/log_segment.h"
#include "sink/export/first_images.h"

namespace walsift {

void RestoredValues::note_change(const Change& change) {
  std::set<Oid> kept;
  for_each_toast_pointer(
      *change.table, change.before,
      [&](const ToastPointer& pointer, const Table::Slot& /*slot*/) { kept.insert(pointer.value); });
  for_each_toast_pointer(*change.table, change.after,
                         [&](const ToastPointer& pointer, const Table::Slot& /*slot*/) {
                           if (!kept.contains(pointer.value))
                             written_.emplace_back(change.table->oid, pointer.value);
                         });
}

void RestoredValues::note_undoing(const ChangeBatch& batch, const Change& change) {
  if (!change.has_after() || change.toast_count == 0) return;
  std::shared_ptr<const Table>& table = tables_[change.table->oid];
  if (!table) table = shared_table(batch, *change.table);
  rows_.changes.push_back({.op = Op::kInsert,
                           .table = table.get(),
                           .after = rows_.bytes.copy(change.after),
                           .first_toast = static_cast<std::uint32_t>(rows_.toast_values.size()),
                           .toast_count = change.toast_count});
  for (const ToastValue& value :
       std::span(batch.toast_values).subspan(change.first_toast, change.toast_count)) {
    Arena scratch;
    const Bytes stored = value.logged ? value.logged->read(scratch) : value.stored;
    rows_.toast_values.push_back({value.relation, value.id, rows_.bytes.copy(stored)});
  }
}

void RestoredValues::apply(const Catalog& catalog, RowValues& values) const {
  for (const auto& [table, id] : written_) values.store().forget({toast_file_of(catalog, table), id});
  for (const Change& row : rows_.changes) {
    values.keep_loaded(rows_, row, tables_.at(row.table->oid), toast_file_of(catalog, row.table->oid));
  }
}

}  // namespace walsift
