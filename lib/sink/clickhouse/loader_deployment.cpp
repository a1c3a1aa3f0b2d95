// The parts of Loader that deal with other shards and with earlier exports.

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <sstream>
#include <variant>

#include "sink/clickhouse/distributed.h"
#include "sink/clickhouse/kept_designs.h"
#include "sink/clickhouse/loader.h"
#include "sink/clickhouse/row_move.h"
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/succession.h"

namespace walsift {
namespace {

bool misses_side_table(const Error& error) {
  const auto* const refusal = dynamic_cast<const ClickHouseError*>(&error);
  return refusal != nullptr && refusal->code() == ClickHouseError::kUnknownTable &&
         refusal->cause().find(kMovePrefix) != std::string::npos;
}

}  // namespace

// False if other shards must catch up first.
bool Loader::move_rows(const Entry& step) try {
  if (done_.statement < LedgerPosition::kOffering) {
    save();
    if (std::holds_alternative<CopyStep>(step.action)) {
      run_observed(RowMove(all_, client_, context_of(step)).plan_offer());
    } else {
      run_plan(step);
    }
    reach(LedgerPosition::kOffering, step);
  }
  RowMove move(all_, client_, context_of(step));
  // Other shards may have given up the rows that it had, or may read a new one before it is full.
  const auto notices_loss = [&] {
    tables_.forget();
    const bool is_lost = move.lacks_side_table(done_.statement);
    if (is_lost)
      ask_for_reload(step.oid, step.table, "a table that held its rows on their way between shards is gone");
    return is_lost;
  };
  if (done_.statement <= LedgerPosition::kGathered && notices_loss()) run_observed(move.plan_offer());
  if (done_.statement == LedgerPosition::kOffering) {
    if (!move.others_have_reached(LedgerPosition::kOffering)) return false;
    run_observed(move.plan_own_share());
    if (!move.fetch_share_of_others()) return false;
    run_observed(move.plan_check());
    reach(LedgerPosition::kGathered, step);
  }
  if (done_.statement == LedgerPosition::kGathered) {
    if (!move.others_have_reached(LedgerPosition::kGathered)) return false;
    reach(LedgerPosition::kPlacing, step);
  }
  for (bool done = false; !done; done = run_observed(move.plan_placing())) notices_loss();
  return true;
} catch (Error& error) {
  tables_.forget();
  if (misses_side_table(error)) return false;  // the next round notices
  error.locate(fmt::format("{} at {}", options_.target.table(step.table), step.lsn.text()));
  throw;
}

// For an entry that is passed over. False if other shards must catch up first.
bool Loader::excuse_from_move(const Entry& step) {
  if (!RowMove::may_be_needed(options_.target, step)) return true;
  skip_merged_before(step);
  if (done_.statement < LedgerPosition::kExcused) reach(LedgerPosition::kExcused, step);
  RowMove move(all_, client_, context_of(step));
  if (!move.others_have_reached(LedgerPosition::kGathered)) return false;
  run_observed(move.plan_withdrawal());
  return true;
}

// Steps keep the Distributed tables up to date, but the cluster may have been named only now.
void Loader::cover_tables() {
  const Target& target = options_.target;
  if (!target.spread.cluster.empty()) {
    const Target over = distributed_target(target);
    if (client_.run("EXISTS DATABASE " + sql::name(over.database)) != "1\n")
      client_.change(over.create_database());
    std::istringstream rows(client_.run(fmt::format(
        "SELECT if(database = {}, name, concat(left(database, -4), '/', name)) FROM system.tables WHERE "
        "endsWith(database, '_all') FORMAT TabSeparated",
        sql::text(over.database))));
    std::set<std::string> covered;
    for (std::string line; std::getline(rows, line);) covered.insert(sql::unquoted("'" + line + "'"));
    for (const OwnedTable& table : list_owned_tables(client_, target, manifest())) {
      if (table.holder != manifest().id || table.is_aside() || covered.contains(table.name)) continue;
      const Entry subject{.table = table.name};
      run_observed(plan_distributed(context_of(subject)));
    }
  }
  is_covered_ = true;
}

void Loader::check_earlier_tables() {
  const std::span<const Entry> unchecked = manifest().after(std::max(done_.entry, creates_checked_));
  const auto makes_table = [](const Entry& each) { return std::holds_alternative<CreateStep>(each.action); };
  if (may_meet_others_ && std::ranges::any_of(unchecked, makes_table))
    may_meet_others_ =
        check_tables_may_pass(client_, options_.target, ledger_.exports(), manifest(), place_, unchecked);
  creates_checked_ = manifest().last_number();
}

void Loader::succeed_earlier_export() {
  if (!manifest().settings.initial_load || manifest().entries.empty()) return;
  const std::vector<LoadedExport> exports = ledger_.exports();
  if (exports.empty()) return;
  const Target& target = options_.target;
  Succession succession =
      plan_succession(list_owned_tables(client_, target, manifest()), exports, target, manifest());
  if (const std::size_t before = exports.front().shard.count; before > target.shard.count) {
    succession.warnings.push_back(
        fmt::format("{} had {} shards, and now has {}; drop its tables on the servers that are left out",
                    sql::name(target.database), before, target.shard.count));
  }
  for (const Entry& step : succession.steps) {
    StepPlan plan = plan_step(context_of(step));
    while (!run_observed(plan.observed)) plan = plan_step(context_of(step));
    run_observed(plan.counted);
    run_observed(plan_distributed(context_of(step)));
  }
  if (options_.on_warning) std::ranges::for_each(succession.warnings, options_.on_warning);
}

}  // namespace walsift
