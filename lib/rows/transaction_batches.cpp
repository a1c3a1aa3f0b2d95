// What TimescaleDB's compression means for the changes of a transaction. See tables/hypertables.h.

#include <fmt/core.h>

#include "base/option_names.h"
#include "catalog/timescale.h"
#include "rows/transaction_decoder.h"

namespace walsift {

void TransactionDecoder::take_batch(const Target& target, const PendingChange& change) {
  using enum PendingChange::Kind;
  const bool is_new = scope_ && scope_->classifier.is_new(change.file);
  if (change.kind == kInsert && is_new) return compression().note_new_batch(target.table);
  if (change.kind == kCopiedPage || change.kind == kCopiedRow || (change.kind == kEmptyFile && !is_new))
    return;
  compression().note_changed_batches(schema(), *target.table);
  declare_hidden_chunks(change.lsn);
}

// True if the table's new file is not to be announced.
bool TransactionDecoder::is_compression_step(Oid oid, NewFile::Cause cause) {
  const KnownTable* const known = schema().find(oid);
  if (known == nullptr || cause == NewFile::Cause::kMoved) return false;
  const std::shared_ptr<const Table> table = known->table;
  if (table->holds_batches) {
    if (cause != NewFile::Cause::kRewritten) compression().note_changed_batches(schema(), *table);
    declare_hidden_chunks(scope_.value().catalog_lsn);
    return true;
  }
  if (!is_chunk(*table)) return false;
  if (cause == NewFile::Cause::kEmptied) return compression().note_truncation(*table);
  compression().note_rewrite(*table);
  return false;
}

// A rewrite takes the place of all of a chunk's rows, but brings only those of its heap.
void TransactionDecoder::guard_compressed_rows(const Table& table, Lsn lsn) {
  if (!is_chunk(table) || !may_be_compressed(schema(), table)) return;
  compression().hide(table);
  declare_hidden_chunks(lsn);
}

// An entry may name a chunk and not its hypertable.
void TransactionDecoder::declare_hidden_chunks(Lsn lsn) {
  for (const std::shared_ptr<const Table>& hypertable : compression().take_hidden()) {
    const auto is_wanted_part = [&](const KnownTable& known) {
      return known.selected && known.table->root().oid == hypertable->oid;
    };
    if (std::ranges::none_of(schema().all(), is_wanted_part)) continue;
    emitter_.gap(
        hypertable, lsn,
        fmt::format("the compressed or merged chunks of {} changed, and WAL does not show their rows",
                    hypertable->qualified_name()),
        worded("Leave it out with <table>, or start anew from a backup in which no chunk of it is "
               "compressed."));
  }
}

}  // namespace walsift
