#include "sink/clickhouse/row_move.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/option_names.h"
#include "sink/clickhouse/deployment.h"
#include "sink/clickhouse/shard_rule.h"
#include "sink/clickhouse/sql.h"
#include "sink/clickhouse/steps.h"
#include "sink/clickhouse/tables.h"
#include "sink/columnar/compressor.h"

namespace walsift {
namespace {

constexpr std::size_t kFirstPeerConnection = 1000;  // past those of a shard's own loader
constexpr std::size_t kMovedBytes = 16 << 20;       // in one insert
constexpr std::string_view kSpreadBy = "Spread by";

std::vector<TableDefinition::Column> moved_columns(const TableDefinition& into, const TableDefinition& from) {
  const std::vector<std::string> stored = stored_additions(into);
  std::vector<TableDefinition::Column> columns = into.columns;
  std::erase_if(columns, [&](const TableDefinition::Column& column) {
    return column.origin == TableDefinition::Origin::kUser
               ? from.find(column.name) == nullptr || std::ranges::count(stored, column.name) == 0
               : is_computed(column.name);
  });
  return columns;
}

}  // namespace

bool RowMove::may_be_needed(const Target& target, const Entry& entry) {
  if (target.shard.count == 1) return false;
  const auto* const alter = std::get_if<AlterStep>(&entry.action);
  return alter != nullptr ? changes_shards(*alter) : std::holds_alternative<CopyStep>(entry.action);
}

bool RowMove::is_needed(const StepContext& context) {
  if (!may_be_needed(context.target, context.entry)) return false;
  const auto* const copy = std::get_if<CopyStep>(&context.entry.action);
  if (copy == nullptr) return true;
  const std::optional<TableDefinition> from = context.find(copy->from), to = context.find(context.table());
  return from && to && shard_key(*from) != shard_key(*to);
}

RowMove::RowMove(const LoadOptions& all, Client& client, StepContext context)
    : all_(all),
      client_(client),
      context_(std::move(context)),
      side_(aside_name(kMovePrefix, context_.entry)) {}

TableDefinition RowMove::require(const std::string& name) const {
  std::optional<TableDefinition> table = context_.find(name);
  if (table) return std::move(*table);
  throw Error(
      fmt::format("{} is gone, while rows are moving between the shards", context_.target.table(name)),
      worded("Bring that table back and run again, or begin a new export with <initial-load>."));
}

std::vector<Statement> RowMove::plan_offer() const {
  const TableDefinition live = require(context_.table());
  TableDefinition side = with_additions(live, live, context_.warn);
  side.stamp = context_.stamp("Begun by");
  Replacement offer(context_);
  offer.create(side_, side);
  Entry redirected = context_.entry;
  redirected.table = side_;
  redirected.refill = Refill::kNone;
  StepPlan plan = plan_step(
      {context_.target, context_.manifest, redirected, context_.find, context_.find_by_deed, context_.warn});
  for (Statement& statement : plan.observed) offer.add(std::move(statement));
  for (Statement& statement : plan.counted) offer.add(std::move(statement));
  return offer.take();
}

bool RowMove::lacks_side_table(std::uint32_t stage) const {
  const bool is_spread = require(context_.table()).stamp == context_.stamp(kSpreadBy);
  const bool is_placing = stage == LedgerPosition::kPlacing;
  return (is_attach() ? !is_placing : is_placing && !is_spread) && !context_.find(side_);
}

bool RowMove::others_have_reached(std::uint32_t stage) {
  const Shard own = context_.target.shard;
  const std::uint64_t before = context_.entry.number - 1;
  peers_.clear();
  for (std::size_t shard = 0; shard < own.count; ++shard) {
    if (shard == own.index) continue;
    Peer& peer = peers_.emplace_back(all_.for_shard(shard));
    peer.client.take_over(context_.target.query_id(context_.manifest.id, kFirstPeerConnection + own.index));
    fit_to_server(peer.client, peer.options.target);
    Ledger ledger(peer.client, peer.options.target);
    ledger.prepare();
    const LedgerPosition theirs = ledger.read(context_.manifest.id);
    const std::pair reached(theirs.entry, theirs.statement);
    if (reached < std::pair(before, stage)) return false;
    if (reached == std::pair(before, LedgerPosition::kExcused)) {
      peers_.pop_back();
    } else if (stage == LedgerPosition::kOffering && reached > std::pair(before, LedgerPosition::kGathered)) {
      throw Error(fmt::format("shard {} has gone back to before rows moved between the shards, and shard {} "
                              "no longer has its share",
                              own.index + 1, shard + 1),
                  worded("Restore all shards from one moment, or begin a new export with <initial-load>."));
    }
  }
  return true;
}

// Rows that expire at once would look as if the new key had merged them, so the TTL comes last.
std::vector<Statement> RowMove::plan_own_share() const {
  const TableDefinition live = require(context_.table());
  Replacement gather(context_);
  if (!is_attach()) {
    TableDefinition side = with_additions(live, live, context_.warn);
    side.stamp = context_.stamp("Begun by");
    side.clauses.erase("TTL");
    gather.create(side_, side);
  }
  gather.copy(gathering(), live, offered(), live, " WHERE " + is_on_shard(live, context_.target.shard));
  return gather.take();
}

bool RowMove::fetch_share_of_others() try {
  const TableDefinition live = require(context_.table());
  for (Peer& peer : peers_) fetch_share(peer, live);
  return true;
} catch (const ClickHouseError& error) {
  if (error.code() != ClickHouseError::kUnknownTable) throw;
  return false;
}

void RowMove::fetch_share(Peer& peer, const TableDefinition& into) {
  const Target& theirs = peer.options.target;
  TargetTables tables(peer.client, theirs);
  const bool is_draft = context_.entry.follows_refill() && tables.has_draft(context_.draft());
  const std::string own_name = is_draft ? context_.draft() : context_.entry.table;
  const std::string name = is_attach() ? side_ : own_name;
  for (const Statement& statement : theirs.catch_up(name)) peer.client.execute(statement.sql);

  const auto columns = moved_columns(into, tables.find(name).value_or(into));
  const std::string insert =
      fmt::format("INSERT INTO {} ({}) SETTINGS insert_allow_materialized_columns = 1 FORMAT RowBinary",
                  context_.target.table(gathering()),
                  sql::list(columns, [](const auto& column) { return sql::name(column.name); }));
  const std::shared_ptr<Compressor> compressor = Compressor::borrow();
  Buffer& waiting = compressor->input();
  std::uint64_t rows = 0;
  const auto send = [&] {
    if (rows > 0) client_.insert(insert, compressor->compress(), std::exchange(rows, 0));
    waiting.clear();
  };
  const std::string share = is_on_shard(into, context_.target.shard);
  const std::string values = sql::list(columns, [](const auto& column) {
    return fmt::format("CAST({} AS {})", sql::name(column.name), column.type);
  });
  peer.client.read_rows(values, fmt::format("FROM {} WHERE {} SETTINGS final = 0", theirs.table(name), share),
                        [&](Bytes row) {
                          waiting.append(row);
                          ++rows;
                          if (waiting.size() >= kMovedBytes) send();
                        });
  send();
  const std::string count = peer.client.run(
      fmt::format("SELECT count() FROM {} FINAL WHERE {} FORMAT TabSeparated", theirs.table(name), share));
  rows_of_others_ += std::strtoull(count.c_str(), nullptr, 10);
}

std::vector<Statement> RowMove::plan_check() const {
  if (is_attach()) return {};
  const Target& target = context_.target;
  const TableDefinition live = require(context_.table());
  std::vector<Statement> statements = {
      guard(fmt::format("(SELECT count() FROM {} FINAL) < {} + (SELECT count() FROM {} FINAL WHERE {})",
                        target.table(side_), rows_of_others_, target.table(offered()),
                        is_on_shard(live, target.shard)),
            "", "the table's new key would merge some of its rows",
            worded("Begin a new export with <initial-load>, and with <as-string> for the key's columns."))};
  if (const std::string ttl = live.clause("TTL"); !ttl.empty())
    statements.push_back({fmt::format("ALTER TABLE {} MODIFY TTL {}", target.table(side_), ttl)});
  return statements;
}

std::vector<Statement> RowMove::plan_placing() const {
  Replacement place(context_);
  const std::string name = context_.table();
  const TableDefinition live = require(name);
  const std::optional<TableDefinition> side = context_.find(side_);
  if (side && !is_attach() && live.stamp != context_.stamp(kSpreadBy)) {
    TableDefinition result = with_additions(*side, live, context_.warn);
    result.stamp = context_.stamp(kSpreadBy);
    place.put_in_place(side_, *side, name, live, result);
  }
  place.drop(place.spare());
  place.drop(side_);
  return place.take();
}

std::vector<Statement> RowMove::plan_withdrawal() const {
  Replacement withdraw(context_);
  withdraw.drop(side_);
  return withdraw.take();
}

}  // namespace walsift
