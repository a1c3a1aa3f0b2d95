#include "inspect/txns/script_context.h"

#include <algorithm>

#include "inspect/txns/listing.h"

namespace walsift {

void add_context(const WalSource& wal, const SourceOptions& source, Lsn start, ScriptSink& script) {
  const std::vector<Commit>& commits = script.commits();
  const auto first = std::ranges::find_if(commits, [](const Commit& commit) { return commit.xid != Xid{}; });
  if (first == commits.end()) return;
  ListingOptions options;
  options.range.start = script.empties_a_table() ? start : first->lsn;
  options.range.end = commits.back().lsn + 1;
  options.filter.outcomes = {Fate::kCommitted, Fate::kAborted, Fate::kPrepared, Fate::kOpen};
  TransactionListing listing(wal, source, options);
  const std::optional<Error> damage = listing.run([&](const Transaction& transaction) {
    if (transaction.first_lsn >= start) script.note_transaction(transaction.xid);
    if (transaction.outcome != Fate::kCommitted ||
        !std::ranges::binary_search(commits, transaction.lsn.value(), {}, &Commit::lsn))
      return;
    for (const TableRows& table : transaction.tables) {
      script.leave_out(table.name != nullptr ? table.name->file->relation : Oid{}, table.label(),
                       {table.rows.inserted, table.rows.updated, table.rows.deleted});
    }
    for (const Ddl& step : transaction.ddl) {
      if (step.action == Ddl::Action::kTruncate) script.leave_out(step.relation, step.name, {.truncated = 1});
    }
  });
  if (damage) throw Error(*damage);
}

}  // namespace walsift
