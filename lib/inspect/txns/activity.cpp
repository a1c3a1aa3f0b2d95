#include "inspect/txns/activity.h"

#include <algorithm>
#include <iterator>

#include "pg/record/database.h"
#include "pg/record/heap.h"
#include "pg/record/storage.h"

namespace walsift {
namespace {

// A speculative insert counts once it is confirmed.
RowCounts rows_changed_by(const Record& record) {
  if (record.rmgr() == Rmgr::kHeap2) {
    if (heap2_op(record.info()) != Heap2Op::kMultiInsert) return {};
    return {.inserted = parse_heap_multi_insert(record).count};
  }
  switch (heap_op(record.info())) {
    case HeapOp::kInsert:
      return {.inserted = (parse_heap_insert(record).flags & HeapInsert::kSpeculative) != 0 ? 0U : 1U};
    case HeapOp::kConfirm: return {.inserted = 1};
    case HeapOp::kUpdate:
    case HeapOp::kHotUpdate: return {.updated = 1};
    case HeapOp::kDelete:
      return {.deleted = (parse_heap_delete(record).flags & HeapDelete::kSuper) != 0 ? 0U : 1U};
    default: return {};
  }
}

TableRows named(const RelFile& file, Lsn lsn, const CatalogFacts& catalog) {
  return {file, catalog.names != nullptr ? catalog.names->find(file, lsn) : nullptr};
}

// Only initdb gives out low file numbers.
bool is_system_catalog(const TableRows& table) {
  if (table.name != nullptr) return is_built_in(table.name->file->relation);
  return table.file.database == Oid{} || is_built_in(table.file.number);
}

Ddl file_step(DdlAction action, const TableRows& file) {
  Ddl step{.action = action, .kind = "file", .name = file_text(file.file), .file = file.file};
  if (file.name == nullptr) return step;
  step.detail = "of " + file.name->relation;
  step.tables = file.name->file->ancestors;
  step.tables.push_back(file.name->file->table_name);
  return step;
}

// TRUNCATE empties a file in place if the same transaction made it. VACUUM, which makes none, does so too.
void add_truncation(const TableRows& emptied, Transaction& into) {
  if (emptied.name != nullptr && emptied.name->file->kind != 'r') return;
  const auto made_it = [&](const Ddl& step) {
    return step.file ? *step.file == emptied.file
                     : emptied.name != nullptr && step.relation == emptied.name->file->relation;
  };
  const auto first = std::ranges::find_if(into.ddl, made_it);
  if (first == into.ddl.end()) return;
  Ddl step = *first;
  step.loses_data = step.action != DdlAction::kCreate;
  step.action = DdlAction::kTruncate;
  step.detail.clear();
  into.ddl.push_back(std::move(step));
}

std::string label_of(Oid database, const CatalogFacts& catalog, const Transaction& transaction) {
  const Lsn lsn = transaction.lsn.value_or(kMaxLsn);
  const auto* const known = catalog.names != nullptr ? catalog.names->database(database, lsn) : nullptr;
  return known != nullptr ? known->life.label_at(lsn) : std::to_string(raw(database));
}

template <class T>
void move_all(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

void Activity::take_effects(const Record& record, const CatalogFacts& catalog) {
  switch (record.rmgr()) {
    case Rmgr::kHeap:
    case Rmgr::kHeap2: take_rows(record, catalog); break;
    case Rmgr::kStorage: take_storage(record, catalog); break;
    case Rmgr::kDatabase: take_database(record); break;
    default: break;
  }
}

void Activity::take_rows(const Record& record, const CatalogFacts& catalog) {
  const RowCounts rows = rows_changed_by(record);
  if (rows.inserted + rows.updated + rows.deleted == 0 || record.blocks().empty()) return;
  TableRows table = named(record.blocks().front().file, record.lsn(), catalog);
  if (table.name != nullptr &&
      (table.name->file->kind == 't' || catalog.ddl->is_rewriting(table.file, record.lsn())))
    return;
  table.rows = rows;
  add_rows(table);
}

void Activity::add_rows(const TableRows& rows) {
  const auto key = [](const TableRows& each) { return std::pair(each.file, each.name); };
  const auto place = std::ranges::lower_bound(rows_, key(rows), {}, key);
  if (place != rows_.end() && key(*place) == key(rows)) {
    place->rows += rows.rows;
  } else {
    rows_.insert(place, rows);
  }
}

void Activity::take_storage(const Record& record, const CatalogFacts& catalog) {
  if (storage_op(record.info()) == StorageOp::kCreate) {
    const StorageCreate create = parse_storage_create(record);
    if (create.fork == Fork::kMain) storage().created.push_back(named(create.file, record.lsn(), catalog));
  } else if (storage_op(record.info()) == StorageOp::kTruncate) {
    const StorageTruncate truncate = parse_storage_truncate(record);
    if (truncate.blocks == 0) storage().emptied.push_back(named(truncate.file, record.lsn(), catalog));
  }
}

void Activity::take_database(const Record& record) {
  const DatabaseOp op = database_op(record);
  if (op == DatabaseOp::kDrop) {
    const Oid database = parse_database_drop(record).database;
    std::vector<Oid>& dropped = storage().dropped_databases;
    if (dropped.empty() || dropped.back() != database) dropped.push_back(database);
  } else if (op != DatabaseOp::kUnknown) {
    const DatabaseCreate create = parse_database_create(record);
    std::vector<Oid>& created = storage().created_databases;
    const bool only_moves = create.source_database == create.database;
    if (!only_moves && (created.empty() || created.back() != create.database))
      created.push_back(create.database);
  }
}

Activity::Storage& Activity::storage() {
  if (!storage_) storage_ = std::make_unique<Storage>();
  return *storage_;
}

void Activity::absorb(Activity&& other) {
  for (const TableRows& rows : other.rows_) add_rows(rows);
  if (!other.storage_) return;
  move_all(other.storage_->created, storage().created);
  move_all(other.storage_->emptied, storage().emptied);
}

void Activity::describe(std::span<const RelFile> dropped, const CatalogFacts& catalog,
                        Transaction& into) const {
  describe_rows(into);
  describe_database(catalog, into);
  const bool has_ddl = catalog.ddl != nullptr && into.outcome == Fate::kCommitted;
  const DdlLog::Commit* const logged = has_ddl ? catalog.ddl->find(into.lsn.value()) : nullptr;
  if (logged != nullptr) into.ddl = logged->ddl;
  // Files stand in for DDL that the catalog does not show.
  const auto is_untold = [&](const RelFile& file) {
    return !has_ddl || (logged != nullptr && logged->hidden) ||
           !catalog.names->has_catalog_of(file.database, into.lsn.value());
  };
  if (storage_) {
    for (const Oid database : storage_->created_databases)
      into.ddl.push_back({DdlAction::kCreate, "database", label_of(database, catalog, into)});
    for (const Oid database : storage_->dropped_databases)
      into.ddl.push_back({DdlAction::kDrop, "database", label_of(database, catalog, into), {}, true});
    for (const TableRows& file : storage_->created) {
      if (is_untold(file.file) && storage_->created_databases.empty())
        into.ddl.push_back(file_step(DdlAction::kCreate, file));
    }
    for (const TableRows& file : storage_->emptied) add_truncation(file, into);
  }
  for (const RelFile& file : dropped) {
    if (!is_untold(file)) continue;
    into.ddl.push_back(file_step(DdlAction::kDrop, named(file, into.lsn.value(), catalog)));
    into.ddl.back().loses_data = true;
  }
}

void Activity::describe_database(const CatalogFacts& catalog, Transaction& into) const {
  const auto own =
      std::ranges::find_if(rows_, [](const TableRows& each) { return each.file.database != Oid{}; });
  if (own == rows_.end() || catalog.names == nullptr) return;
  into.database_oid = own->file.database;
  const Lsn lsn = into.lsn.value_or(into.first_lsn.value_or(kMaxLsn));
  const RelationNames::Database* const database = catalog.names->database(into.database_oid, lsn);
  if (database != nullptr && database->is_shown) into.database = database->life.label_at(lsn);
}

// A table that got a new file has rows in both.
void Activity::describe_rows(Transaction& into) const {
  for (const TableRows& table : rows_)
    (is_system_catalog(table) ? into.catalogs : into.tables).push_back(table);
  const auto name = [](const TableRows& table) {
    return table.name != nullptr ? std::string_view(table.name->relation) : std::string_view();
  };
  for (std::vector<TableRows>* list : {&into.tables, &into.catalogs}) {
    if (list->size() < 2) continue;
    std::ranges::stable_sort(*list, {}, name);
    auto last = list->begin();
    for (auto next = last + 1; next != list->end(); ++next) {
      if (next->name != nullptr && name(*next) == name(*last)) {
        last->rows += next->rows;
      } else {
        *++last = *next;
      }
    }
    list->erase(last + 1, list->end());
  }
}

}  // namespace walsift
