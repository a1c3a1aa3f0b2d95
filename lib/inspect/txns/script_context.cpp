#include "inspect/txns/script_context.h"

#include <algorithm>

#include "inspect/txns/listing.h"

namespace walsift {
namespace {

constexpr Oid kLargeObjectCatalog{2613};

// A timeline that forks just before a page's first record does so at the page's start.
void set_horizon(const WalSource& wal, Lsn lsn, ScriptSink& script) {
  if (lsn.value % kWalPageSize <= kLongPageHeaderSize) lsn.value -= lsn.value % kWalPageSize;
  script.set_horizon(wal.lineage.timeline_at(Lsn{std::max<std::uint64_t>(lsn.value, 1) - 1}), lsn);
}

// A copy that has the records of the last transaction before `start` gives its own work later xids than that
// one's. So the horizon also holds for a copy that was recovered to just before it, or made while all was
// idle.
void move_horizon_back(const WalSource& wal, Lsn start, ScriptSink& script) {
  const Lsn begin = wal.archive.begin(wal.lineage);
  ListingOptions options{.names_files = false};
  options.range.end = start;
  for (std::uint64_t span = wal.archive.identity().segment_size; begin < options.range.end; span *= 2) {
    options.range.start =
        Lsn{options.range.end->value - std::min(span, options.range.end->value - begin.value)};
    std::optional<Xid> newest;
    Lsn shown;
    const std::optional<Error> damage =
        TransactionListing(wal, {}, options).run([&](const Transaction& each) {
          if (!each.time || (newest && precedes(each.xid, *newest))) return;
          newest = each.subxids.empty() ? each.xid : std::ranges::max(each.subxids, precedes);
          shown = each.first_lsn && each.first_lsn < each.lsn ? each.lsn.value() : each.lsn.value() + 1;
        });
    if (damage) return;
    if (newest) {
      script.note_transaction(Xid{std::max<std::uint32_t>(raw(*newest) + 1, 3)});
      set_horizon(wal, shown, script);
      return;
    }
    options.range.end = options.range.start;
  }
}

void count_left_out(const Transaction& transaction, ScriptSink& script) {
  const auto count = [&script](const TableRows& table, Oid relation) {
    script.leave_out(relation, table.label(), {table.rows.inserted, table.rows.updated, table.rows.deleted});
  };
  for (const TableRows& table : transaction.tables)
    count(table, table.name != nullptr ? table.name->file->relation : Oid{});
  for (const TableRows& catalog : transaction.catalogs) {
    if (catalog.name != nullptr && catalog.name->file->relation == kLargeObjectCatalog)
      count(catalog, kLargeObjectCatalog);
  }
  for (const Ddl& step : transaction.ddl) {
    if (step.action == DdlAction::kTruncate) script.leave_out(step.relation, step.name, {.truncated = 1});
  }
}

class LaterChanges : public ChangeSink {
 public:
  explicit LaterChanges(ScriptSink& script) : script_(script) {}

  void consume(std::shared_ptr<const ChangeBatch> batch) override {
    for (const Change& change : batch->changes) script_.watch(*batch, change);
  }

 private:
  ScriptSink& script_;
};

}  // namespace

void add_context(const WalSource& wal, const SourceOptions& source, Lsn start, ScriptSink& script) {
  const std::vector<Commit>& commits = script.commits();
  const auto first = std::ranges::find_if(commits, [](const Commit& commit) { return commit.xid != Xid{}; });
  if (first == commits.end()) return;
  set_horizon(wal, script.options().undo ? commits.back().lsn + 1 : start, script);
  const bool empties = script.empties_a_table();
  if (empties) move_horizon_back(wal, start, script);
  if (!empties && !script.selects_tables() && !script.may_name_large_objects()) return;

  ListingOptions options;
  options.range.start = empties ? start : first->lsn;
  options.range.end = commits.back().lsn + 1;
  options.filter.outcomes = {Fate::kCommitted, Fate::kAborted, Fate::kPrepared, Fate::kOpen};
  TransactionListing listing(wal, source, options);
  const std::optional<Error> damage = listing.run([&](const Transaction& transaction) {
    // A new primary gives the xids of the range to its own work, and what is still open may write later.
    if (empties && (transaction.first_lsn >= start || !transaction.has_ended()))
      script.note_transaction(transaction.xid);
    if (transaction.outcome == Fate::kCommitted &&
        std::ranges::binary_search(commits, transaction.lsn.value(), {}, &Commit::lsn))
      count_left_out(transaction, script);
  });
  if (damage) throw Error(*damage);
}

void add_later_changes(Archive& archive, DecodeOptions decode, ThreadPool& pool, DecodeSummary& summary,
                       ScriptSink& script) {
  const std::set<Oid> tables = script.tables_to_watch();
  if ((!decode.range.end && !decode.range.until) || tables.empty()) return;
  decode.range = {.start = summary.end, .timeline = decode.range.timeline};
  decode.initial_load = false;
  decode.warn = {};
  decode.selection.admits = [&tables](const Table& table) { return tables.contains(table.oid); };
  LaterChanges sink(script);
  try {
    decode_changes(archive, decode, pool, sink);
  } catch (const Error& error) {
    summary.warn(
        "the WAL after the range was not read to its end, so the script may miss that another row has "
        "taken a key: " +
        error.summary());
  }
}

}  // namespace walsift
