#include "sink/clickhouse/distributed.h"

#include <fmt/core.h>

#include "base/option_names.h"
#include "sink/clickhouse/shard_rule.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

// `SELECT *` leaves out the same columns as on a shard.
std::string distributed_columns(const TableDefinition& table) {
  std::vector<std::string> lines;
  for (const TableDefinition::Column& column : table.columns) {
    std::string line = sql::name(column.name) + " " + column.type;
    for (const char* const kind : {"MATERIALIZED", "ALIAS", "EPHEMERAL"}) {
      if (const auto found = column.clauses.find(kind); found != column.clauses.end())
        line += fmt::format(" {} {}", kind, found->second);
    }
    lines.push_back(std::move(line));
  }
  return sql::list(lines, std::identity());
}

Target target_over(Target target, const std::string& name) {
  target.database = std::string(target.locate(name).database);
  return distributed_target(target);
}

std::string engine_head(const Target& target, const std::string& name) {
  const auto [database, bare] = target.locate(name);
  return fmt::format("Distributed({}, {}, {}", sql::text(target.spread.cluster), sql::text(database),
                     sql::text(bare));
}

}  // namespace

Target distributed_target(const Target& target) {
  Target over = target;
  over.database += "_all";
  return over;
}

// With weights, ClickHouse would look for a row on another shard than the one that has it.
std::vector<Statement> plan_distributed(const Target& target, const std::string& name,
                                        const std::optional<TableDefinition>& table) {
  const auto [database, bare] = target.locate(name);
  const Target over = target_over(target, name);
  std::vector<Statement> statements = {
      guard("countIf(engine != 'Distributed') > 0", over.from_tables(bare),
            fmt::format("{} exists, and is no Distributed table", over.table(bare)),
            worded("Rename or drop it, or give another <target-database>."))};
  if (!table) {
    statements.push_back({fmt::format("DROP TABLE IF EXISTS {}{}", over.table(bare), over.on_cluster())});
    return statements;
  }
  if (database != target.database)
    statements.push_back({over.create_database(), "EXISTS DATABASE " + sql::name(over.database)});
  statements.push_back({fmt::format("CREATE OR REPLACE TABLE {}{} ({}) ENGINE = {}{})", over.table(bare),
                                    over.on_cluster(), distributed_columns(*table), engine_head(target, name),
                                    target.spread.weighted ? "" : ", " + shard_key(*table))});
  return statements;
}

std::string distributed_defect(Client& client, const Target& target, const std::string& name,
                               const TableDefinition& table) {
  if (target.spread.cluster.empty()) return {};
  const Target over = target_over(target, name);
  const std::string_view bare = target.locate(name).name;
  const std::string query = client.run(
      fmt::format("SELECT create_table_query{} AND startsWith(engine_full, {}) FORMAT TabSeparatedRaw",
                  over.from_tables(bare), sql::text(engine_head(target, name))));
  const std::string subject = fmt::format("{} on shard {}", over.table(bare), target.shard.index + 1);
  if (query.empty()) return subject + " is missing, or is no Distributed table over it";
  const TableDefinition found = TableDefinition::parse(query);
  for (const TableDefinition::Column& column : table.columns) {
    if (column.origin == TableDefinition::Origin::kUser) continue;
    const TableDefinition::Column* const same = found.find(column.name);
    if (same == nullptr || without_low_cardinality(same->type) != without_low_cardinality(column.type))
      return fmt::format("{} lacks the column {} {}", subject, column.name, column.type);
  }
  return {};
}

std::vector<Statement> plan_distributed(const StepContext& context) {
  if (context.target.spread.cluster.empty()) return {};
  std::vector<Statement> statements;
  std::string new_name;
  if (const auto* const rename = std::get_if<RenameStep>(&context.entry.action)) new_name = rename->to;
  if (const auto* const drop = std::get_if<DropStep>(&context.entry.action)) new_name = drop->kept_as;
  if (!new_name.empty()) statements = plan_distributed(context.target, new_name, context.find(new_name));
  for (Statement& statement :
       plan_distributed(context.target, context.entry.table, context.find(context.entry.table)))
    statements.push_back(std::move(statement));
  return statements;
}

}  // namespace walsift
