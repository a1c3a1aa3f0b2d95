// How the changes of a transaction find their tables.

#include "rows/transaction_decoder.h"

#include <fmt/core.h>

#include <ranges>

#include "base/option_names.h"
#include "catalog/history/catalog_scan.h"
#include "catalog/timescale.h"

namespace walsift {
namespace {

using Kind = PendingChange::Kind;

}  // namespace

TransactionDecoder::TransactionDecoder(RolledCatalog rolled, std::set<Oid> empty_tables,
                                       const DecodeOptions& options, Emitter& emitter, NeedSlot& needs,
                                       DecodeSummary& summary)
    : current_(std::move(rolled), empty_tables, options, summary),
      empty_tables_(std::move(empty_tables)),
      options_(options),
      emitter_(emitter),
      needs_(needs),
      summary_(summary) {
  for (const KnownTable& known : schema().all()) shortfalls_.check({.after = known});
  shortfalls_.check_others(schema());
}

void TransactionDecoder::follow_all(bool follows) {
  current_.follow_all(follows);
  forget_targets();
}

void TransactionDecoder::reached(Lsn lsn) {
  if (current_.reached(lsn)) forget_targets();
}

bool TransactionDecoder::decode(CommittedTransaction& transaction) {
  const std::uint64_t version = version_;
  emitter_.begin({narrow(transaction.xid), transaction.lsn, transaction.record.time});
  if (transaction.partial) [[unlikely]] {
    emitter_.gap(
        nullptr, transaction.lsn,
        fmt::format("transaction {} began before the available WAL, so some of its changes may be missing",
                    raw(transaction.record.xid)),
        worded("Add earlier segments, or pass a <start> after its commit."));
  }
  compression_.reset();
  applies_catalog_ = !has_hidden_catalog_changes(transaction);
  if (!applies_catalog_) take_hidden_changes(transaction);
  for (auto run = transaction.changes.next_run(); !run.empty() && !needs_.is_raised();) {
    run = run.subspan(take_some(run));
    if (run.empty()) run = transaction.changes.next_run();
  }
  if (scope_ && !needs_.is_raised()) settle();
  if (compression_ && !needs_.is_raised()) [[unlikely]] {
    compression_->finish(schema());
    declare_hidden_chunks(transaction.lsn);
  }
  if (scope_ && !needs_.is_raised()) [[unlikely]] {
    for (const Oid table : scope_->swapped) emitter_.swapped_files(schema(), table);
    current_.schema().commit();
    if (std::exchange(names_changed_, false)) shortfalls_.check_others(schema());
    scope_.reset();
    forget_targets();
  }
  emitter_.end();
  return version != version_;
}

void TransactionDecoder::roll_back() {
  if (!scope_) return;
  current_.roll_back();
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

// Returns how many it has taken.
inline std::size_t TransactionDecoder::take_some(std::span<const PendingChange> changes) {
  const Target& target = target_of(changes.front());
  const std::size_t plain =
      target.kind == Target::Kind::kTable ? emitter_.plain_rows(target.table, changes) : 0;
  if (plain == 0) take(target, changes.front());
  return std::max<std::size_t>(plain, 1);
}

void TransactionDecoder::take(const Target& target, const PendingChange& change) {
  switch (target.kind) {
    case Target::Kind::kTable: take_row(target, change); break;
    case Target::Kind::kTransient: take_rewritten(target, change); break;
    case Target::Kind::kCatalog: take_catalog(target.catalog, change); break;
    case Target::Kind::kChunk: take_chunk_row(target, change); break;
    case Target::Kind::kBatches: take_batch(target, change); break;
    case Target::Kind::kMessage: take_message_part(change); break;
    case Target::Kind::kIgnored: break;
  }
}

inline void TransactionDecoder::take_row(const Target& target, const PendingChange& change) {
  switch (change.kind) {
    case Kind::kInsert:
    case Kind::kUpdate:
    case Kind::kDelete: emitter_.row(op_of(change.kind), target.table, target.toast, change); break;
    case Kind::kEmptyFile:
      // TRUNCATE reuses a file that its own transaction made. Any other file was trimmed by VACUUM.
      if (scope_ && scope_->classifier.is_new(change.file)) emitter_.truncate(target.table, change.lsn);
      break;
    case Kind::kCopiedPage:
    case Kind::kCopiedRow:
    case Kind::kMessagePart:
    case Kind::kMessageEnd: break;
  }
}

void TransactionDecoder::take_chunk_row(const Target& target, const PendingChange& change) {
  const Table& chunk = *target.table;
  const bool adds_row = change.kind == Kind::kInsert || change.kind == Kind::kUpdate;
  if (adds_row) compression().note_chunk_insert();
  if (adds_row && target.reuses_addresses) compression().hide(chunk);
  if (change.kind == Kind::kDelete) compression().note_chunk_delete(chunk);
  if (change.kind == Kind::kEmptyFile && scope_ && scope_->classifier.is_new(change.file) &&
      compression().note_truncation(chunk))
    return;
  declare_hidden_chunks(change.lsn);
  if (!compression().is_hidden(chunk)) take_row(target, change);
}

// REPACK (CONCURRENTLY) inserts a table's rows, and then repeats what others have committed meanwhile. That
// changes nothing but their addresses, and only a sink that goes by those is given it.
void TransactionDecoder::take_rewritten(const Target& target, const PendingChange& change) {
  if (change.kind == Kind::kEmptyFile) return;
  Scope& scope = scope_.value();
  Rewrite& rewrite = scope.rewrites[change.file];
  const bool only_copies = scope.classifier.only_copies(change.file);
  const bool edits = change.kind == Kind::kUpdate || change.kind == Kind::kDelete;
  if (edits && !only_copies) refuse_transient(*target.table, change);
  if (!only_copies && change.kind == Kind::kInsert) {
    if (!std::exchange(rewrite.announced, true)) announce_rows(DdlAction::kRewrite, target.table, change.lsn);
  } else if (!std::exchange(rewrite.keeps_rows, true)) {
    rewrite.announced = announce_moved_rows(target.table, change.lsn);
    if (rewrite.announced) announce_rows(DdlAction::kRewrite, target.table, change.lsn);
  }
  if (change.kind == Kind::kCopiedPage) return;
  if (rewrite.announced && edits) {
    take_row(target, change);
  } else if (rewrite.announced) {
    emitter_.row(Op::kReload, target.table, target.toast, change);
  } else if (!change.after.empty()) {
    emitter_.moved_row(target.table, target.toast, change.after);
  } else if (change.kind != Kind::kDelete && options_.values) {
    needs_.raise(need::RowPage{});  // for the large values that the row points to
  }
}

void TransactionDecoder::refuse_transient(const Table& table, const PendingChange& change) {
  throw Error(
      fmt::format("at {}", change.lsn.text()),
      fmt::format("a file that is to replace that of {} has a change which no rewrite of PostgreSQL makes",
                  table.qualified_name()),
      worded("Leave the table out with <exclude-table>, or load it from a later base backup."));
}

inline const TransactionDecoder::Target& TransactionDecoder::target_of(const PendingChange& change) {
  const Targets::value_type*& recent = recent_targets_.of(raw(change.file.number));
  if (recent == nullptr || recent->first != change.file) recent = &look_up(change);
  return recent->second;
}

[[gnu::noinline]] const TransactionDecoder::Targets::value_type& TransactionDecoder::look_up(
    const PendingChange& change) {
  if (const auto found = targets_.find(change.file); found != targets_.end()) return *found;
  Target target = resolve(change);
  return *targets_.emplace(change.file, std::move(target)).first;
}

TransactionDecoder::Target TransactionDecoder::resolve(const PendingChange& change) {
  if (change.kind == Kind::kMessagePart || change.kind == Kind::kMessageEnd)
    return {.kind = Target::Kind::kMessage};
  if (const Oid owner = catalog().followed_catalog_in(change.file); owner != Oid{}) {
    return {.kind = applies_catalog_ ? Target::Kind::kCatalog : Target::Kind::kIgnored, .catalog = owner};
  }
  const ClassRow* const found = catalog().relation_in(change.file);
  if (found == nullptr) refuse_unowned(change);
  if (found == nullptr || (found->kind != 'r' && found->kind != 'm')) return {};

  const ClassRow relation = *found;
  const bool is_transient = relation.rewrites != Oid{};
  if (is_transient && !(scope_ && scope_->classifier.is_filling(change.file))) {
    const auto replaced = change.changes_a_row() ? wanted_table(relation.rewrites) : nullptr;
    if (replaced) refuse_transient(*replaced, change);
    return {};
  }
  if (is_transient) make_logged(relation.rewrites, relation);
  const Oid table = is_transient ? relation.rewrites : relation.oid;
  Target target{.table = wanted_table(table)};
  set_empty(table, false);
  const KnownTable* const known = schema().find(table);
  if (!is_transient && known != nullptr && known->table->holds_batches)
    return {.kind = Target::Kind::kBatches, .table = known->table};
  if (!target.table) return {};
  warn_if_opaque(*target.table);
  target.kind = is_transient ? Target::Kind::kTransient : Target::Kind::kTable;
  if (!is_transient && is_chunk(*target.table)) {
    target.kind = Target::Kind::kChunk;
    target.reuses_addresses = options_.tracks_addresses && options_.tracks_addresses(*target.table) &&
                              may_be_compressed(schema(), *target.table);
  }
  if (const auto* toast = catalog().find<ClassRow>(relation.toast)) target.toast = toast->file();
  return target;
}

// Pages are copied into a file before pg_class names it, and the other catalogs are not followed.
void TransactionDecoder::refuse_unowned(const PendingChange& change) {
  if (!change.changes_a_row() || !applies_catalog_ || catalog().system_files.contains(change.file)) return;
  const std::string subject =
      fmt::format("the table in file {}, changed at {},", raw(change.file.number), change.lsn.text());
  if (exact()) {
    throw Error(subject + " is not in the catalog",
                "Take a new snapshot, and run `walsift verify` on the archive.");
  }
  if (!schema().selection_is_certain()) current_.refuse_doubt(subject + " is not in the catalog");
}

std::shared_ptr<const Table> TransactionDecoder::wanted_table(Oid oid) {
  settle();
  const KnownTable* const known = schema().find(oid);
  if (known == nullptr || !current_.is_wanted(*known) || (scope_ && scope_->untold.contains(oid)))
    return nullptr;
  if (!known->proven)
    current_.refuse_doubt(
        fmt::format("the definition that {} had then is not certain", known->table->qualified_name()));
  return known->table->logged ? known->table : nullptr;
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
  if (!targets_.empty()) {
    targets_ = {};
    recent_targets_.clear();
  }
  ++version_;
}

}  // namespace walsift
