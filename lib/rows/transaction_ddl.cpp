// What the catalog changes of a transaction mean for its tables.

#include <fmt/core.h>

#include "base/option_names.h"
#include "catalog/decode_row.h"
#include "catalog/timescale.h"
#include "rows/transaction_decoder.h"

namespace walsift {
namespace {

// Whether it may give a view or a foreign table another name or parent.
bool concerns_other_relations(const CatalogChange& change, const Catalog& catalog) {
  const auto* relation = std::get_if<ClassRow>(&change.row());
  if (const auto* const link = std::get_if<InheritsRow>(&change.row()))
    relation = catalog.find<ClassRow>(link->child);
  if (relation != nullptr) return is_view_or_foreign(*relation) && relation->persistence != 't';
  return change.before_as<NamespaceRow>() != nullptr;
}

// Only these catalogs place a ddl event, so that its LSN stays the same when walsift comes to follow another.
bool defines_tables(const CatalogChange& change) {
  return std::visit([]<class Row>(const Row&) { return !std::is_base_of_v<LaterRow, Row>; }, change.row());
}

void declare_unlogged(Emitter& emitter, const std::shared_ptr<const Table>& table, Lsn lsn) {
  const bool is_unlogged = table->elsewhere == Table::Elsewhere::kNo;
  emitter.gap(table, lsn,
              is_unlogged
                  ? table->qualified_name() + " became unlogged, so WAL holds none of its rows from here on"
                  : "from here on " + where_rows_are(*table),
              worded("Leave it out with <table>.{}",
                     is_unlogged ? " Once it is SET LOGGED again, WAL holds all of its rows." : ""));
}

}  // namespace

void TransactionDecoder::take_catalog(Oid owner, const PendingChange& change) {
  if (change.before.empty() && change.after.empty()) return;
  if (change.kind == PendingChange::Kind::kCopiedRow) return;
  if (!scope_) scope_.emplace();
  CatalogChange decoded = decode_catalog_change(owner, change.before, change.after, catalog().major);
  const auto* before = decoded.before_as<ClassRow>();
  const auto* after = decoded.after_as<ClassRow>();
  // A name must be free before another table takes it, so renames keep their order.
  const bool renames = before && after && is_user_table(*after) &&
                       (before->name != after->name || before->schema != after->schema);
  if (renames) settle();
  if (defines_tables(decoded) || schema().settled() || scope_->catalog_lsn == Lsn{})
    scope_->catalog_lsn = change.lsn;
  // Before 12.16 and 13.12, DROP INDEX CONCURRENTLY gives an index up in place, which is not followed.
  if (const auto* index = decoded.before_as<IndexRow>();
      index && !index->valid && options_.tracks_addresses) {
    const KnownTable* const known = schema().settled() ? schema().find(index->relation) : nullptr;
    if (known != nullptr && known->selected && known->table->key_index == index->index) {
      emitter_.gap(known->table, change.lsn,
                   fmt::format("the unique index of {} ceased to hold before it was dropped",
                               known->table->qualified_name()),
                   worded("Load it again with <reload>."));
    }
  }
  names_changed_ |= concerns_other_relations(decoded, catalog());
  if (after != nullptr) {
    take_relation(decoded);
  } else {
    scope_->classifier.take(catalog(), decoded, change.lsn);
  }
  apply(std::move(decoded));
  if (renames) settle();
}

void TransactionDecoder::take_relation(const CatalogChange& change) {
  const ClassRow& after = *change.after_as<ClassRow>();
  Scope& scope = scope_.value();
  const std::optional<NewFile> new_file = scope.classifier.take(catalog(), change, scope.catalog_lsn);
  if (after.persistence == 't' || !is_user_table(after)) return;
  if (!change.before) {
    current_.follow(after.oid);
    set_empty(after.oid, after.persistence == 'p');
  }
  if (new_file && after.kind != 'p') take_new_file(after, new_file->cause);
}

void TransactionDecoder::take_new_file(const ClassRow& table, NewFile::Cause cause) {
  if (table.persistence != 'p') set_empty(table.oid, false);
  if (is_compression_step(table.oid, cause)) return;
  switch (cause) {
    case NewFile::Cause::kEmptied:
      if (const auto wanted = wanted_table(table.oid); wanted && table.persistence == 'p')
        emitter_.truncate(wanted, scope_.value().catalog_lsn);
      break;
    case NewFile::Cause::kRewritten: take_rewrite(table); break;
    case NewFile::Cause::kSwapped: take_swap(table.oid); break;
    case NewFile::Cause::kMoved: break;
  }
}

// A rewrite is announced with its first row, so this is for one that has left none.
void TransactionDecoder::take_rewrite(const ClassRow& table) {
  Scope& scope = scope_.value();
  const auto rewrite = scope.rewrites.extract(table.file());
  if (rewrite && (rewrite.mapped().announced || rewrite.mapped().keeps_rows)) return;
  if (table.persistence == 'p') make_logged(table.oid, table);
  const std::shared_ptr<const Table> wanted = wanted_table(table.oid);
  if (wanted && table.persistence == 'p' && (table.kind == 'm' || scope.altered.contains(table.oid)))
    announce_rows(DdlAction::kRewrite, wanted, scope.catalog_lsn);
}

// pg_repack and pg_squeeze fill a copy of the table, and then swap the two files by hand.
void TransactionDecoder::take_swap(Oid oid) {
  scope_.value().swapped.insert(oid);
  set_empty(oid, false);
  const std::shared_ptr<const Table> table = wanted_table(oid);
  if (!table) return;
  const std::string cause =
      fmt::format("{} swapped files with another table, as in pg_repack", table->qualified_name());
  if (announce_moved_rows(table, scope_.value().catalog_lsn)) {
    emitter_.gap(table, scope_.value().catalog_lsn,
                 cause + ", which moved its rows, and it has no key to find them by",
                 worded("Leave it out with <table>, or start anew from a later base backup."));
  } else {
    summary_.warn(cause + "; like logical decoding, walsift takes its rows to be the same");
  }
}

// SET LOGGED writes the rows first, and only then marks the table.
void TransactionDecoder::make_logged(Oid oid, const ClassRow& successor) {
  const auto* table = catalog().find<ClassRow>(oid);
  if (table == nullptr ||
      (table->persistence == successor.persistence && table->access_method == successor.access_method))
    return;
  ClassRow logged = *table;
  logged.persistence = successor.persistence;
  logged.access_method = successor.access_method;
  apply({*table, logged});
}

// None of its catalog changes is applied.
void TransactionDecoder::take_hidden_changes(const CommittedTransaction& transaction) {
  if (!transaction.partial) {
    const Doubt doubt = hidden_change_doubt(transaction.record.xid, transaction.lsn, false);
    emitter_.gap(nullptr, transaction.lsn, doubt.cause, doubt.remedy);
  }
  Scope& scope = scope_.emplace();
  scope.catalog_lsn = transaction.lsn;
  for (const Oid relation : current_.take_hidden_changes(transaction)) scope.untold.insert(relation);
  forget_targets();
}

void TransactionDecoder::apply(CatalogChange change) {
  current_.apply(std::move(change));
  forget_targets();
}

void TransactionDecoder::settle() {
  if (schema().settled()) return;
  for (const TableTransition& transition : current_.settle()) announce(transition);
}

void TransactionDecoder::announce(const TableTransition& transition) {
  const auto& [before, after] = transition;
  const Oid oid = (after.table ? after.table : before.table)->oid;
  if (after.table && current_.is_wanted(after) && current_.skipped().contains(oid)) {
    current_.follow(oid);
    needs_.raise(need::SkippedTables{current_.skipped()});
  }
  if (needs_.is_raised()) return;
  shortfalls_.check(transition);
  if (const Table& table = *(after.table ? after.table : before.table);
      table.holds_batches || is_chunk(table))
    compression().note_transition(transition);
  names_changed_ |= before.table && !before.table->parent && before.selected != after.selected &&
                    options_.selection.selector;
  const Lsn lsn = scope_.value().catalog_lsn;
  for (Notice& step : describe(transition)) {
    if (step.action == DdlAction::kAlter) scope_->altered.insert(oid);
    if (!step.selected_before && !step.selected_after) continue;
    if (!before.proven || !after.proven) {
      current_.refuse_doubt(fmt::format("the definition that {} had then is not certain",
                                        (step.after ? step.after : step.before)->qualified_name()));
    }
    step.known_empty = empty_tables_.contains(oid);
    emitter_.ddl(std::move(step), lsn);
  }
  if (before.table && after.selected && before.table->logged && !after.table->logged)
    declare_unlogged(emitter_, after.table, lsn);
  if (!after.table) {
    set_empty(oid, false);
    current_.unfollow(oid);
  }
}

void TransactionDecoder::announce_rows(DdlAction action, const std::shared_ptr<const Table>& table, Lsn lsn) {
  if (action == DdlAction::kRewrite) guard_compressed_rows(*table, lsn);
  emitter_.ddl(
      {.action = action, .before = table, .after = table, .selected_before = true, .selected_after = true},
      lsn);
}

// True if the sink knows the table's rows by their addresses, so that the caller must do more.
bool TransactionDecoder::announce_moved_rows(const std::shared_ptr<const Table>& table, Lsn lsn) {
  if (!options_.tracks_addresses) return false;
  if (options_.tracks_addresses(*table)) return true;
  announce_rows(DdlAction::kMove, table, lsn);
  return false;
}

void TransactionDecoder::set_empty(Oid table, bool empty) {
  if (empty ? !empty_tables_.insert(table).second : empty_tables_.erase(table) == 0) return;
  if (!scope_) scope_.emplace();
  scope_->emptiness.emplace_back(table, !empty);
}

}  // namespace walsift
