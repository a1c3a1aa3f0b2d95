#include "inspect/txns/transaction_filter.h"

#include <algorithm>
#include <array>

namespace walsift {
namespace {

// ANALYZE and large objects write to the system catalogs too: pg_largeobject, pg_statistic and its TOAST
// table, pg_largeobject_metadata, pg_statistic_ext_data and its TOAST table.
bool holds_definitions(const TableRows& catalog) {
  constexpr std::array kData = {Oid{2613}, Oid{2619}, Oid{2840}, Oid{2995}, Oid{3429}, Oid{3430}};
  const Oid oid = catalog.name != nullptr ? catalog.name->file->relation : catalog.file.number;
  return std::ranges::find(kData, oid) == kData.end();
}

bool any_concerns(std::span<const TablePattern> patterns, const Ddl& step) {
  return std::ranges::any_of(patterns,
                             [&](const TablePattern& each) { return matches_any(each, step.tables); });
}

}  // namespace

bool TransactionFilter::accepts(const Transaction& transaction) const {
  const auto is_wanted = [&](Xid xid) { return xids.contains(xid); };
  if (!xids.empty() && !is_wanted(transaction.xid) && std::ranges::none_of(transaction.subxids, is_wanted))
    return false;
  if (!outcomes.empty() && !outcomes.contains(transaction.outcome)) return false;
  if (transaction.size < min_size) return false;
  const std::uint64_t rows = count_rows(transaction);
  if (rows < min_rows) return false;
  const bool has_excluded =
      std::ranges::any_of(
          transaction.tables,
          [](const TableRows& each) { return each.name != nullptr && each.name->excluded; }) ||
      std::ranges::any_of(transaction.ddl, [&](const Ddl& step) { return any_concerns(excluded, step); });
  if (rows > 0 || (operations.empty() && wants_all_tables() && !has_excluded)) return true;
  return std::ranges::any_of(transaction.ddl, [&](const Ddl& step) { return wants(step); }) ||
         (wants(Operation::kDdl) && wants_all_tables() && !has_excluded &&
          std::ranges::any_of(transaction.catalogs, holds_definitions));
}

std::uint64_t TransactionFilter::count_rows(const Transaction& transaction) const {
  std::uint64_t count = 0;
  for (const auto& [file, name, rows] : transaction.tables) {
    if (!wants_all_tables() && !files.contains(file) && (name == nullptr || !name->chosen)) continue;
    if (name != nullptr && name->excluded) continue;
    count += (wants(Operation::kInsert) ? rows.inserted : 0) +
             (wants(Operation::kUpdate) ? rows.updated : 0) + (wants(Operation::kDelete) ? rows.deleted : 0);
  }
  return count;
}

bool TransactionFilter::wants(const Ddl& step) const {
  const bool drops = step.action == DdlAction::kDrop || step.drops_column;
  // Without a catalog, a TRUNCATE shows as a file that is dropped.
  const bool truncates = step.action == DdlAction::kTruncate || (drops && step.file);
  if (!wants(Operation::kDdl) && !(drops && wants(Operation::kDrop)) &&
      !(truncates && wants(Operation::kTruncate)))
    return false;
  if (any_concerns(excluded, step)) return false;
  return wants_all_tables() || (step.file && files.contains(*step.file)) || any_concerns(tables, step);
}

}  // namespace walsift
