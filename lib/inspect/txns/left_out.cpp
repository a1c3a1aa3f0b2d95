#include "inspect/txns/left_out.h"

#include <algorithm>

#include "inspect/txns/listing.h"

namespace walsift {

void count_left_out(const WalSource& wal, const SourceOptions& source, ScriptSink& script) {
  const std::vector<Commit>& commits = script.commits();
  const auto first = std::ranges::find_if(commits, [](const Commit& commit) { return commit.xid != Xid{}; });
  if (first == commits.end()) return;
  TransactionListing listing(wal, source, {.range = {.start = first->lsn, .end = commits.back().lsn + 1}});
  const std::optional<Error> damage = listing.run([&](const Transaction& transaction) {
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
