// The parts of Loader that send batches, and that check what must hold before rows are sent.

#include <fmt/core.h>

#include <algorithm>

#include "sink/clickhouse/loader.h"
#include "sink/clickhouse/shard_rule.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

using namespace std::chrono_literals;

// A round is what a crash can make us send again.
constexpr std::uint64_t kRoundBytes = 512 << 20;
constexpr std::size_t kRoundBatches = 50'000;  // enough to join several of each table, among thousands
// Checks that were made ahead hold for this long, which is less than a round of many tables takes.
constexpr auto kLifeOfChecks = 250ms;
constexpr std::size_t kMostTablesCheckedAhead = 64;

}  // namespace

void Loader::check_ahead() try {
  ahead_.reset();
  if (!read_at_) return;
  const Clock::time_point began = Clock::now();
  ledger_.confirm();
  const bool are_ready =
      !busy_tables_.empty() &&
      tables_.are_ready_for_rows({busy_tables_.begin(), busy_tables_.end()}, manifest().id);
  ahead_ = {.expires = began + kLifeOfChecks, .covers_tables = are_ready};
} catch (const ServerChanged&) {
  read_at_.reset();
}

// Checks that were made ahead stand in only before plain batches.
void Loader::confirm_ledger() {
  if (ahead_) {
    reader_->refresh();
    const auto is_plain = [](const Entry& each) {
      return each.batch() != nullptr && each.refill == Refill::kNone;
    };
    if (Clock::now() < ahead_->expires && std::ranges::all_of(manifest().after(done_.entry), is_plain))
      return;
    ahead_.reset();
  }
  ledger_.confirm();
  reader_->refresh();
}

void Loader::prepare_tables(std::span<const Entry> round, const std::vector<std::string>& tables) {
  const std::optional<ChecksAhead> ahead = std::exchange(ahead_, std::nullopt);
  const auto is_busy = [this](const std::string& table) { return busy_tables_.contains(table); };
  if (ahead && ahead->covers_tables && Clock::now() < ahead->expires && std::ranges::all_of(tables, is_busy))
    return;
  std::set<std::string> distinct;
  std::vector<std::string> names;
  std::vector<const Entry*> firsts;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (!distinct.insert(tables[i]).second) continue;
    names.push_back(tables[i]);
    firsts.push_back(&round[i]);
  }
  tables_.prepare_for_rows(names, manifest().id, [&](std::size_t index, const TableDefinition& table) {
    context_of(*firsts[index]).check_continues(table);
    check_ttl(firsts[index]->oid, names[index], table);
  });
  busy_tables_.merge(distinct);
  if (busy_tables_.size() > kMostTablesCheckedAhead) busy_tables_.clear();
}

void Loader::load_batches() {
  const std::span<const Entry> rest = manifest().after(done_.entry);
  std::vector<std::string> tables;
  std::uint64_t bytes = 0;
  bool swaps = false;
  for (const Entry& entry : rest.first(std::min(rest.size(), kRoundBatches))) {
    if (entry.batch() == nullptr || bytes >= kRoundBytes || swaps || lost_.contains(entry.oid)) break;
    bytes += entry.batch()->bytes;
    tables.push_back(context_of(entry).table());
    swaps = needs_swap(entry);
  }
  const std::span<const Entry> round = rest.first(tables.size());
  prepare_tables(round, tables);
  std::vector<std::string> statements;
  statements.reserve(tables.size());
  for (std::size_t i = 0; i < tables.size(); ++i)
    statements.push_back(spoilt_.contains(round[i].number) ? ""
                                                           : insert_statement_of(tables[i], round[i].oid));
  inserter_.insert(round, statements);
  for (const Entry& entry : round) {
    if (swaps && &entry == &round.back()) swap_draft(entry);
    advance_to(entry, /*is_sent=*/!spoilt_.contains(entry.number));
  }
  if (swaps || round.size() < rest.size()) save();
}

void Loader::forget_busy_tables() {
  insert_statements_.clear();
  busy_tables_.clear();
  ahead_.reset();
}

// With no shards and no design it needs no definition, as the batch has the columns' names.
const std::string& Loader::insert_statement_of(const std::string& table, Oid oid) {
  if (const auto known = insert_statements_.find(table); known != insert_statements_.end())
    return known->second;
  const Target& target = options_.target;
  const auto record = manifest().tables.find(oid);
  const bool is_designed = record != manifest().tables.end() && record->second.layout;
  const std::optional<TableDefinition> live =
      target.shard.count > 1 || is_designed ? tables_.find(table) : TableDefinition();
  if (!live)
    throw server_error(client_.server(), ClickHouseError::kUnknownTable,
                       target.table(table) + " does not exist");
  return insert_statements_[table] = insert_statement(target, table, *live);
}

// Each insert makes a part. Waiting makes them fewer and larger, long before the server would refuse any.
void Loader::watch_parts() {
  constexpr std::int64_t kHealthyParts = 50;
  constexpr auto kPausePerPart = 20ms, kLongestPause = 5000ms;
  const std::string parts =
      client_.run(fmt::format("SELECT ifNull(max(active_parts), 0) FROM system.tables WHERE database = {} "
                              "AND startsWith(comment, {}) "
                              "FORMAT TabSeparated",
                              sql::text(options_.target.database), sql::text(kOwnerPrefix)));
  const std::int64_t excess = std::strtoll(parts.c_str(), nullptr, 10) - kHealthyParts;
  pause_ = std::clamp<std::chrono::milliseconds>(excess * kPausePerPart, 0ms, kLongestPause);
}

}  // namespace walsift
