// How the changes of a transaction find their tables.

#include "rows/transaction_decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "catalog/history/catalog_scan.h"

namespace walsift {
namespace {

using Kind = PendingChange::Kind;

}  // namespace

TransactionDecoder::TransactionDecoder(RolledCatalog rolled, std::set<Oid> empty_tables,
                                       const DecodeOptions& options, Emitter& emitter, NeedSlot& needs,
                                       DecodeSummary& summary)
    : rolled_(std::move(rolled)),
      empty_tables_(std::move(empty_tables)),
      options_(options),
      emitter_(emitter),
      needs_(needs),
      summary_(summary),
      followed_(empty_tables_) {
  schema_.emplace(rolled_.catalog, options.selection);
  for (const KnownTable& known : schema_->all()) shortfalls_.check({.after = known});
  shortfalls_.check_others(*schema_);
}

FileRole TransactionDecoder::role(LocalFile file) {
  if (catalog().followed_catalog_in(file) != Oid{}) return FileRole::kCatalog;
  const ClassRow* const relation = catalog().relation_in(file);
  if (relation == nullptr) return FileRole::kUnknown;
  const bool is_toast = relation->kind == 't';
  if (!is_followed(is_toast ? catalog().table_of(relation->oid) : relation->oid)) return FileRole::kSkip;
  return is_toast ? FileRole::kToast : FileRole::kRows;
}

void TransactionDecoder::follow_all(bool follows) {
  follows_all_ = follows;
  if (follows) skipped_.clear();
  forget_targets();
}

bool TransactionDecoder::is_followed(Oid table) {
  const KnownTable* const known = schema_->find(table);
  if (known == nullptr) return false;
  if (follows_all_ || followed_.contains(table) || is_wanted(*known)) return true;
  skipped_.insert(table);
  return false;
}

// An unproven table may have had a name that the selection covers.
bool TransactionDecoder::is_wanted(const KnownTable& known) {
  if (known.selected || known.proven || options_.source.trust_catalog) return known.selected;
  if (!selection_is_certain_) selection_is_certain_ = schema_->selection_is_certain();
  return !*selection_is_certain_;
}

bool TransactionDecoder::doubts_a_wanted_table() {
  return !exact() && std::ranges::any_of(schema_->all(), [this](const KnownTable& known) {
    return !known.proven && is_wanted(known);
  });
}

void TransactionDecoder::reached(Lsn lsn) {
  if (exact() || lsn < rolled_.doubt_ends) return;
  rolled_.doubt.reset();
  ++lasting_version_;
  catalog().for_each_origin([](RowOrigin& row) { row.unproven = false; });
  schema_.emplace(rolled_.catalog, options_.selection, BindingsByTable(schema_->bindings()));
  forget_targets();
}

bool TransactionDecoder::decode(CommittedTransaction& transaction) {
  const std::uint64_t version = version_;
  emitter_.begin({narrow(transaction.xid), transaction.lsn, transaction.record.time});
  if (transaction.partial) [[unlikely]] {
    emitter_.gap(
        nullptr, transaction.lsn,
        fmt::format("transaction {} began before the available WAL, so some of its changes may be missing",
                    raw(transaction.record.xid)),
        "Add earlier segments, or pass a --start after its commit.");
  }
  applies_catalog_ = !has_hidden_catalog_changes(transaction);
  if (!applies_catalog_) take_hidden_changes(transaction);
  while (const PendingChange* change = needs_.is_raised() ? nullptr : transaction.changes.next())
    take(*change);
  if (scope_ && !needs_.is_raised()) settle();
  if (scope_ && !needs_.is_raised()) [[unlikely]] {
    for (const Oid table : scope_->swapped) emitter_.swapped_files(*schema_, table);
    schema_->commit();
    if (std::exchange(names_changed_, false)) shortfalls_.check_others(*schema_);
    scope_.reset();
    forget_targets();
  }
  emitter_.end();
  return version != version_;
}

void TransactionDecoder::roll_back() {
  if (!scope_) return;
  schema_->roll_back();
  for (const auto& [table, was_empty] : std::views::reverse(scope_->emptiness)) {
    if (was_empty) {
      empty_tables_.insert(table);
    } else {
      empty_tables_.erase(table);
    }
  }
  scope_.reset();
  forget_targets();
}

void TransactionDecoder::take(const PendingChange& change) {
  const Target& target = target_of(change);
  switch (target.kind) {
    case Target::Kind::kTable: take_row(target, change); break;
    case Target::Kind::kTransient: take_rewritten(target, change); break;
    case Target::Kind::kCatalog: take_catalog(target.catalog, change); break;
    case Target::Kind::kIgnored: break;
  }
}

void TransactionDecoder::take_row(const Target& target, const PendingChange& change) {
  switch (change.kind) {
    case Kind::kInsert: emitter_.row(Op::kInsert, target.table, target.toast, change); break;
    case Kind::kUpdate: emitter_.row(Op::kUpdate, target.table, target.toast, change); break;
    case Kind::kDelete: emitter_.row(Op::kDelete, target.table, target.toast, change); break;
    case Kind::kEmptyFile:
      // TRUNCATE reuses a file that its own transaction made. Any other file was trimmed by VACUUM.
      if (scope_ && scope_->new_files.contains(change.file)) emitter_.truncate(target.table, change.lsn);
      break;
    case Kind::kCopiedPage:
    case Kind::kCopiedRow: break;
  }
}

void TransactionDecoder::take_rewritten(const Target& target, const PendingChange& change) {
  Rewrite& rewrite = scope_.value().rewrites[change.file];
  if (change.kind == Kind::kCopiedPage && !std::exchange(rewrite.copies_pages, true)) {
    rewrite.announced = announce_moved_rows(target.table, change.lsn);
    if (rewrite.announced) announce_rewrite(target.table, change.lsn);
  }
  if (change.kind == Kind::kInsert && !std::exchange(rewrite.announced, true))
    announce_rewrite(target.table, change.lsn);
  if (rewrite.announced && (change.kind == Kind::kInsert || change.kind == Kind::kCopiedRow)) {
    emitter_.row(Op::kReload, target.table, target.toast, change);
  } else if (change.kind == Kind::kCopiedRow) {
    emitter_.moved_row(target.table, target.toast, change.after);
  }
}

const TransactionDecoder::Target& TransactionDecoder::target_of(const PendingChange& change) {
  if (last_target_ != nullptr && change.file == last_file_) return *last_target_;
  auto found = targets_.find(change.file);
  if (found == targets_.end()) {
    Target target = resolve(change);
    found = targets_.emplace(change.file, std::move(target)).first;
  }
  last_file_ = change.file;
  last_target_ = &found->second;
  return found->second;
}

TransactionDecoder::Target TransactionDecoder::resolve(const PendingChange& change) {
  if (const Oid owner = catalog().followed_catalog_in(change.file); owner != Oid{}) {
    return {.kind = applies_catalog_ ? Target::Kind::kCatalog : Target::Kind::kIgnored, .catalog = owner};
  }
  const ClassRow* const found = catalog().relation_in(change.file);
  if (found == nullptr) refuse_unowned(change);
  if (found == nullptr || (found->kind != 'r' && found->kind != 'm')) return {};

  const ClassRow relation = *found;
  const bool is_transient = relation.rewrites != Oid{};
  if (is_transient && !(scope_ && scope_->rewrites.contains(change.file))) return {};
  if (is_transient) make_logged(relation.rewrites, relation);
  const Oid table = is_transient ? relation.rewrites : relation.oid;
  Target target{.table = wanted_table(table)};
  set_empty(table, false);
  if (!target.table) return {};
  warn_if_opaque(*target.table);
  target.kind = is_transient ? Target::Kind::kTransient : Target::Kind::kTable;
  if (const auto* toast = catalog().find<ClassRow>(relation.toast)) target.toast = toast->file();
  return target;
}

// Pages are copied into a file before pg_class names it, and the other catalogs are not followed.
void TransactionDecoder::refuse_unowned(const PendingChange& change) {
  const bool is_row =
      change.kind == Kind::kInsert || change.kind == Kind::kUpdate || change.kind == Kind::kDelete;
  if (!is_row || !applies_catalog_ || catalog().system_files.contains(change.file)) return;
  const std::string subject =
      fmt::format("the table in file {}, changed at {},", raw(change.file.number), change.lsn.text());
  if (exact()) {
    throw Error(subject + " is not in the catalog",
                "Take a new snapshot, and run `walsift verify` on the archive.");
  }
  if (!schema_->selection_is_certain()) refuse_doubt(subject + " is not in the catalog");
}

std::shared_ptr<const Table> TransactionDecoder::wanted_table(Oid oid) {
  settle();
  const KnownTable* const known = schema_->find(oid);
  if (known == nullptr || !is_wanted(*known) || (scope_ && scope_->untold.contains(oid))) return nullptr;
  if (!known->proven)
    refuse_doubt(
        fmt::format("the definition that {} had then is not certain", known->table->qualified_name()));
  return known->table->logged ? known->table : nullptr;
}

void TransactionDecoder::refuse_doubt(const std::string& subject) {
  const Doubt& doubt = rolled_.doubt.value();
  const std::string cause = fmt::format("{}, as {}", subject, doubt.cause);
  if (!options_.source.trust_catalog)
    throw Error(cause, doubt.remedy + " With --trust-catalog, walsift goes on regardless.");
  if (!std::exchange(summary_.trusted_catalog, true)) summary_.warn(cause);
}

void TransactionDecoder::warn_if_opaque(const Table& table) {
  for (const Column& column : table.columns) {
    const Type* const type = find_opaque(*column.type);
    if (type == nullptr) continue;
    summary_.warn(fmt::format("values of type {} come as {}, as in {}.{}", type->name,
                              type->kind == TypeKind::kReference ? "oids" : "their stored bytes in hex",
                              table.qualified_name(), column.name));
  }
}

void TransactionDecoder::forget_targets() {
  if (!targets_.empty()) targets_ = {};
  last_target_ = nullptr;
  selection_is_certain_.reset();
  ++version_;
}

}  // namespace walsift
