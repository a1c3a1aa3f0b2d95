// What the catalog changes of a transaction mean for its tables.

#include <fmt/core.h>

#include "catalog/decode_row.h"
#include "catalog/history/catalog_scan.h"
#include "rows/temporary_rows.h"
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

}  // namespace

void TransactionDecoder::take_catalog(Oid catalog, const PendingChange& change) {
  if (change.before.empty() && change.after.empty()) return;
  if (change.kind == PendingChange::Kind::kCopiedRow) return;
  if (!scope_) scope_.emplace();
  CatalogChange decoded = decode_catalog_change(catalog, change.before, change.after, rolled_.catalog.major);
  const auto* before = decoded.before_as<ClassRow>();
  const auto* after = decoded.after_as<ClassRow>();
  // A name must be free before another table takes it, so renames keep their order.
  const bool renames = before && after && is_user_table(*after) &&
                       (before->name != after->name || before->schema != after->schema);
  if (renames) settle();
  scope_->catalog_lsn = change.lsn;
  names_changed_ |= concerns_other_relations(decoded, rolled_.catalog);
  if (after != nullptr && after->persistence != 't') {
    take_relation(std::move(decoded));
  } else {
    apply(std::move(decoded));
  }
  if (renames) settle();
}

// A rewrite makes a transient table, fills its file, and swaps the two files.
void TransactionDecoder::take_relation(CatalogChange change) {
  const auto* before = change.before_as<ClassRow>();
  const ClassRow& after = *change.after_as<ClassRow>();
  Scope& scope = scope_.value();
  if (before == nullptr || before->file() != after.file()) scope.new_files.insert(after.file());
  if (before == nullptr && after.rewrites != Oid{}) scope.rewrites[after.file()] = {.table = after.rewrites};
  if (before == nullptr && is_user_table(after)) {
    followed_.insert(after.oid);
    set_empty(after.oid, after.persistence == 'p');
  }
  if (before != nullptr && before->file() != after.file() && is_user_table(after) && after.kind != 'p') {
    take_new_file(*before, after);
  }
  apply(std::move(change));
}

void TransactionDecoder::take_new_file(const ClassRow& before, const ClassRow& after) {
  Scope& scope = scope_.value();
  const auto rewrite = scope.rewrites.extract(after.file());
  if (after.persistence != 'p') set_empty(after.oid, false);
  scope.left_files.insert(before.file());
  if (rewrite.empty() &&
      (catalog().relation_in(after.file()) != nullptr || scope.left_files.contains(after.file()))) {
    take_swap(after.oid);
    scope.swapped.insert(after.oid);
    return;
  }
  if (rewrite.empty() && before.tablespace != after.tablespace) return;  // SET TABLESPACE
  if (!rewrite.empty() && (rewrite.mapped().announced || rewrite.mapped().copies_pages)) return;
  if (!rewrite.empty() && after.persistence == 'p') make_logged(after.oid, after);
  const std::shared_ptr<const Table> table = wanted_table(after.oid);
  if (!table || after.persistence != 'p') return;
  if (rewrite.empty()) {
    emitter_.truncate(table, scope.catalog_lsn);
  } else if (after.kind == 'm' || scope.altered.contains(after.oid)) {
    announce_rewrite(table, scope.catalog_lsn);  // to no rows at all
  }
}

// pg_repack and pg_squeeze fill a copy of the table, and then swap the two files by hand.
void TransactionDecoder::take_swap(Oid oid) {
  set_empty(oid, false);
  const std::shared_ptr<const Table> table = wanted_table(oid);
  if (!table) return;
  const std::string cause =
      fmt::format("{} swapped files with another table, as in pg_repack", table->qualified_name());
  if (announce_moved_rows(table, scope_.value().catalog_lsn)) {
    emitter_.gap(table, scope_.value().catalog_lsn,
                 cause + ", which moved its rows, and it has no key to find them by",
                 "Leave it out with --table, or start anew from a later base backup.");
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

// None of its catalog changes is applied. If the snapshot saw them, the catalog is right from here on.
void TransactionDecoder::take_hidden_changes(const CommittedTransaction& transaction) {
  if (!transaction.partial) {
    const Doubt doubt = hidden_change_doubt(transaction.record.xid, transaction.lsn, false);
    emitter_.gap(nullptr, transaction.lsn, doubt.cause, doubt.remedy);
  }
  scope_.emplace().catalog_lsn = transaction.lsn;
  ++lasting_version_;
  const bool was_seen = rolled_.kept_commits.contains(transaction.lsn);
  if (!was_seen) {
    rolled_.doubt = hidden_change_doubt(transaction.record.xid, transaction.lsn, transaction.partial);
    rolled_.doubt_ends = kMaxLsn;
  }
  for (const Oid relation : objects_announced(transaction, catalog())) {
    scope_->untold.insert(relation);
    schema_->set_unproven(relation, !was_seen || rolled_.wholly_unproven);
  }
  forget_targets();
}

void TransactionDecoder::apply(CatalogChange change) {
  if (!is_temporary_row(change.row(), catalog())) ++lasting_version_;
  schema_->apply(std::move(change));
  forget_targets();
}

void TransactionDecoder::settle() {
  if (schema_->settled()) return;
  for (const TableTransition& transition : schema_->settle()) announce(transition);
  selection_is_certain_.reset();
}

void TransactionDecoder::announce(const TableTransition& transition) {
  const auto& [before, after] = transition;
  const Oid oid = (after.table ? after.table : before.table)->oid;
  if (after.table && is_wanted(after) && skipped_.contains(oid)) {
    followed_.insert(oid);
    needs_.raise(need::SkippedTables{skipped_});
  }
  if (needs_.is_raised()) return;
  shortfalls_.check(transition);
  names_changed_ |= before.table && !before.table->parent && before.selected != after.selected &&
                    options_.selection.selector;
  const Lsn lsn = scope_.value().catalog_lsn;
  for (Notice& step : describe(transition)) {
    if (step.action == DdlAction::kAlter) scope_->altered.insert(oid);
    if (!step.selected_before && !step.selected_after) continue;
    if (!before.proven || !after.proven) {
      refuse_doubt(fmt::format("the definition that {} had then is not certain",
                               (step.after ? step.after : step.before)->qualified_name()));
    }
    step.known_empty = empty_tables_.contains(oid);
    emitter_.ddl(std::move(step), lsn);
  }
  if (before.table && after.selected && before.table->logged && !after.table->logged) {
    emitter_.gap(
        after.table, lsn,
        fmt::format(
            "{} became unlogged, or ceased to be a heap table, so WAL holds none of its rows from here on",
            after.table->qualified_name()),
        "Leave it out with --table. Once it is SET LOGGED again, WAL holds all of its rows.");
  }
  if (!after.table) {
    set_empty(oid, false);
    followed_.erase(oid);
  }
}

void TransactionDecoder::announce_rewrite(const std::shared_ptr<const Table>& table, Lsn lsn) {
  emitter_.ddl({.action = DdlAction::kRewrite,
                .before = table,
                .after = table,
                .selected_before = true,
                .selected_after = true},
               lsn);
}

// True if the sink knows the table's rows by their addresses, so that the caller must do more.
bool TransactionDecoder::announce_moved_rows(const std::shared_ptr<const Table>& table, Lsn lsn) {
  if (!options_.tracks_addresses) return false;
  if (options_.tracks_addresses(*table)) return true;
  emitter_.ddl({.action = DdlAction::kMove,
                .before = table,
                .after = table,
                .selected_before = true,
                .selected_after = true},
               lsn);
  return false;
}

void TransactionDecoder::set_empty(Oid table, bool empty) {
  if (empty ? !empty_tables_.insert(table).second : empty_tables_.erase(table) == 0) return;
  if (!scope_) scope_.emplace();
  scope_->emptiness.emplace_back(table, !empty);
}

}  // namespace walsift
