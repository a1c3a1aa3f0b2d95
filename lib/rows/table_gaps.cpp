#include "rows/table_gaps.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/option_names.h"

namespace walsift {
namespace {

void report_gap(const std::shared_ptr<const Table>& table, Lsn lsn, const std::string& predicate,
                const std::string& remedy, Emitter& emitter) {
  if (emitter.is_loaded_past(*table, lsn)) return;
  emitter.begin({.lsn = lsn});
  emitter.gap(table, lsn, table->qualified_name() + " " + predicate, remedy);
  emitter.end();
}

}  // namespace

void report_unseen_start(const CommittedTransaction& transaction, const Coverage& coverage,
                         const Schema& schema, Emitter& emitter) {
  std::map<Oid, FullXid> horizons = coverage.added;
  for (const auto& [table, own] : coverage.late) {
    const KnownTable* const known = schema.find(table);
    if (known != nullptr && known->selected) horizons[table] = std::max(horizons[table], own.horizon);
  }
  for (const auto& [table, horizon] : horizons) {
    const KnownTable* const known = schema.find(table);
    if (known == nullptr || transaction.xid >= horizon) continue;
    report_gap(known->table, transaction.lsn,
               fmt::format("was added while transaction {} was open, and that began before the available WAL",
                           raw(transaction.record.xid)),
               "Add earlier segments.", emitter);
  }
}

void report_replaced_page(Lsn lsn, LocalFile file, const Schema& schema, Emitter& emitter) {
  const ClassRow* const relation = schema.catalog().relation_in(file);
  const KnownTable* const known = relation != nullptr ? schema.find(relation->oid) : nullptr;
  if (known == nullptr || !known->selected) return;
  report_gap(known->table, lsn,
             "had a page replaced, as by pg_surgery, and the WAL does not tell which rows that changed",
             worded("Pass a <start> after it, or leave the table out with <table>."), emitter);
}

}  // namespace walsift
