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

}  // namespace

Target distributed_target(const Target& target) {
  Target over = target;
  over.database += "_all";
  return over;
}

// With weights, ClickHouse would look for a row on another shard than the one that has it.
std::vector<Statement> plan_distributed(const StepContext& context, const std::string& name) {
  const Target& target = context.target;
  if (target.spread.cluster.empty()) return {};
  const auto [database, bare] = target.locate(name);
  Target over = target;
  over.database = database;
  over = distributed_target(over);
  std::vector<Statement> statements = {
      guard("countIf(engine != 'Distributed') > 0", over.from_tables(bare),
            fmt::format("{} exists, and is no Distributed table", over.table(bare)),
            worded("Rename or drop it, or give another <target-database>."))};
  const std::optional<TableDefinition> table = context.find(name);
  if (!table) {
    statements.push_back({fmt::format("DROP TABLE IF EXISTS {}{}", over.table(bare), over.on_cluster())});
    return statements;
  }
  if (database != target.database)
    statements.push_back({over.create_database(), "EXISTS DATABASE " + sql::name(over.database)});
  statements.push_back({fmt::format("CREATE OR REPLACE TABLE {}{} ({}) ENGINE = Distributed({}, {}, {}{})",
                                    over.table(bare), over.on_cluster(), distributed_columns(*table),
                                    sql::text(target.spread.cluster), sql::text(database), sql::text(bare),
                                    target.spread.weighted ? "" : ", " + shard_key(*table))});
  return statements;
}

std::vector<Statement> plan_distributed(const StepContext& context) {
  std::vector<Statement> statements;
  std::string new_name;
  if (const auto* const rename = std::get_if<RenameStep>(&context.entry.action)) new_name = rename->to;
  if (const auto* const drop = std::get_if<DropStep>(&context.entry.action)) new_name = drop->kept_as;
  if (!new_name.empty()) statements = plan_distributed(context, new_name);
  for (Statement& statement : plan_distributed(context, context.entry.table))
    statements.push_back(std::move(statement));
  return statements;
}

}  // namespace walsift
