#include "rows/values/row_values.h"

#include <algorithm>

#include "redo/values/log_segment.h"

namespace walsift {
namespace {

using Use = ValueChoice::Use;

const KnownTable* selected_owner(const Schema& schema, LocalFile toast) {
  const ClassRow* const relation = schema.catalog().relation_in(toast);
  const KnownTable* const known =
      relation != nullptr ? schema.find(schema.catalog().table_of(relation->oid)) : nullptr;
  return known != nullptr && known->selected ? known : nullptr;
}

// The dropped and excluded ones that may have had large values.
std::vector<std::int16_t> departed_columns(const Table& table) {
  std::vector<std::int16_t> attnums;
  for (std::size_t i = 0; i < table.slots.size(); ++i) {
    const Table::Slot& slot = table.slots[i];
    if (slot.storage.length == -1 &&
        (slot.column < 0 || table.excludes(table.columns[static_cast<std::size_t>(slot.column)])))
      attnums.push_back(static_cast<std::int16_t>(i + 1));
  }
  return attnums;
}

}  // namespace

LocalFile toast_file_of(const Catalog& catalog, Oid table) {
  const auto* const relation = catalog.find<ClassRow>(table);
  const auto* const toast = relation != nullptr ? catalog.find<ClassRow>(relation->toast) : nullptr;
  return toast != nullptr ? toast->file() : LocalFile{};
}

const ValueChoice::TableUse& RowValues::use_of(const std::shared_ptr<const Table>& table) {
  auto& [version, use] = uses_[table->oid];
  if (version != table) {
    use = choice_->use_of(*table);
    version = table;
  }
  return use;
}

FileRole RowValues::role(const Schema& schema, LocalFile toast) {
  const KnownTable* const known = choice_ != nullptr ? selected_owner(schema, toast) : nullptr;
  if (known == nullptr) return FileRole::kToast;
  const ValueChoice::TableUse& use = use_of(known->table);
  const bool is_whole = !use.lists_columns && !use.filters_rows && departed_columns(*known->table).empty();
  return is_whole ? FileRole::kLastingToast : FileRole::kToast;
}

bool RowValues::may_have_values(const Schema& schema, LocalFile toast) {
  return role(schema, toast) != FileRole::kLastingToast || store_.has_lasting(toast);
}

const Column* RowValues::attach(ChangeBatch& batch, const std::shared_ptr<const Table>& table,
                                LocalFile toast, const Row& row, bool seeks) {
  return gather(batch, table, toast, row, seeks);
}

bool RowValues::keep(const std::shared_ptr<const Table>& table, LocalFile toast, Bytes tuple) {
  if (choice_ == nullptr || !Tuple(tuple).has_toast_pointers()) return true;
  spare_batch_.toast_values.clear();
  spare_batch_.bytes.clear();
  return gather(spare_batch_, table, toast, {.after = tuple}, /*seeks=*/false) == nullptr;
}

const Column* RowValues::gather(ChangeBatch& batch, const std::shared_ptr<const Table>& table,
                                LocalFile toast, const Row& row, bool seeks) {
  const Column* unknown = nullptr;
  const ValueChoice::TableUse* const use = choice_ != nullptr ? &use_of(table) : nullptr;
  held_.clear();
  const auto take = [&](Bytes tuple, bool stays) {
    for_each_toast_pointer(*table, tuple, [&](const ToastPointer& pointer, const Table::Slot& slot) {
      if (slot.column < 0) return;
      const auto column = static_cast<std::size_t>(slot.column);
      if (use != nullptr && use->columns[column] == Use::kNone) {
        store_.forget_passing({toast, pointer.value});
      } else if (Held* const held = find(batch, pointer, toast, column, seeks)) {
        (stays ? held->stays : held->is_old) = true;
      } else if (unknown == nullptr) {
        unknown = &table->columns[column];
      }
    });
  };
  take(row.before, false);
  take(row.after, true);
  if (use == nullptr || std::ranges::none_of(held_, &Held::stays)) return unknown;
  shelve(batch,
         {.op = Op::kInsert,
          .lsn = row.lsn,
          .table = table.get(),
          .after = row.after,
          .first_toast = static_cast<std::uint32_t>(batch.toast_values.size() - held_.size()),
          .toast_count = static_cast<std::uint32_t>(held_.size())},
         table, toast);
  return unknown;
}

RowValues::Held* RowValues::find(ChangeBatch& batch, const ToastPointer& pointer, LocalFile toast,
                                 std::size_t column, bool seeks) {
  if (const auto same = std::ranges::find(held_, pointer.value, &Held::id); same != held_.end())
    return &*same;
  const ToastKey key{toast, pointer.value};
  ToastValue value{pointer.toast_relation, pointer.value};
  std::optional<Shelf> shelf;
  if (auto located = store_.locate(key, pointer.stored_size)) {
    shelf = located->shelf;
    value.logged = std::move(located->value);
  } else {
    const std::span stored(batch.bytes.allocate(pointer.stored_size), pointer.stored_size);
    while (!(shelf = store_.fetch(key, stored))) {
      if (!seeks || !seek_(toast)) return nullptr;
    }
    value.stored = stored;
  }
  batch.toast_values.push_back(std::move(value));
  batch.large_bytes += pointer.raw_size;
  return &held_.emplace_back(Held{pointer.value, column, batch.toast_values.size() - 1, *shelf});
}

void RowValues::keep_loaded(const ChangeBatch& batch, const Change& change,
                            const std::shared_ptr<const Table>& table, LocalFile toast) {
  if (choice_ == nullptr || change.toast_count == 0) return;
  const auto values = std::span(batch.toast_values).subspan(change.first_toast, change.toast_count);
  const std::vector<Use>& uses = use_of(table).columns;
  held_.clear();
  for_each_toast_pointer(*table, change.after, [&](const ToastPointer& pointer, const Table::Slot& slot) {
    const auto column = static_cast<std::size_t>(slot.column);
    const auto value = std::ranges::find(values, pointer.value, &ToastValue::id);
    if (slot.column < 0 || uses[column] == Use::kNone || value == values.end()) return;
    const std::size_t index = change.first_toast + static_cast<std::size_t>(value - values.begin());
    held_.push_back(
        {.id = pointer.value, .column = column, .index = index, .shelf = Shelf::kPassing, .stays = true});
  });
  shelve(batch, change, table, toast);
}

std::vector<bool> RowValues::wanted_columns(const std::shared_ptr<const Table>& table) {
  std::vector<bool> wanted(table->columns.size(), true);
  for (std::size_t i = 0; choice_ != nullptr && i < wanted.size(); ++i)
    wanted[i] = use_of(table).columns[i] != Use::kNone;
  return wanted;
}

void RowValues::shelve(const ChangeBatch& batch, const Change& row, const std::shared_ptr<const Table>& table,
                       LocalFile toast) {
  const ValueChoice::TableUse& use = use_of(table);
  const bool passes = !use.filters_rows || choice_->passes(batch, row);
  for (const Held& held : held_) {
    const bool is_output = passes && use.columns[held.column] == Use::kOutput;
    const Shelf shelf = is_output ? Shelf::kLasting : Shelf::kSealed;
    if (!held.stays || (held.is_old && held.shelf == shelf)) continue;
    if (held.shelf != shelf) {
      const ToastValue& value = batch.toast_values[held.index];
      scratch_.clear();
      store_.move({toast, held.id}, value.logged ? value.logged->read(scratch_) : value.stored, shelf);
    }
    store_.note_column({toast, held.id}, table->columns[held.column].number, shelf);
  }
}

void RowValues::take_over(const Schema& schema, Oid table) {
  const LocalFile toast = toast_file_of(schema.catalog(), table);
  if (role(schema, toast) == FileRole::kLastingToast) store_.keep_all(toast);
}

void RowValues::tidy(const Schema& schema, const std::function<bool(LocalFile)>& is_followed) {
  if (choice_ == nullptr) return;
  std::erase_if(uses_, [&](const auto& entry) { return schema.find(entry.first) == nullptr; });
  std::map<LocalFile, std::vector<std::int16_t>> to_purge;
  const auto is_unwanted = [&](LocalFile toast) {
    const KnownTable* const known = selected_owner(schema, toast);
    if (known == nullptr) return true;
    if (const auto dropped = departed_columns(*known->table); !dropped.empty())
      to_purge.emplace(toast, dropped);
    const std::vector<Use>& columns = use_of(known->table).columns;
    return std::ranges::none_of(known->table->slots, [&](const Table::Slot& slot) {
      return slot.storage.length == -1 && slot.column >= 0 &&
             columns[static_cast<std::size_t>(slot.column)] != Use::kNone;
    });
  };
  store_.forget_files(Shelf::kLasting, is_unwanted);
  store_.forget_files(Shelf::kSealed, is_unwanted);
  for (const auto& [toast, dropped] : to_purge) store_.forget_columns(toast, dropped);
  store_.forget_files(Shelf::kPassing, [&](LocalFile file) { return !is_followed(file); });
}

}  // namespace walsift
