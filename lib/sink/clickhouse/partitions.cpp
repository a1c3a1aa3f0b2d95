#include "sink/clickhouse/partitions.h"

#include <fmt/core.h>

#include <sstream>

#include "sink/clickhouse/sql.h"

namespace walsift {

// Markers count as rows: one of another source partition hides a row that must stay hidden.
std::vector<Statement> plan_partition_removal(const StepContext& context, std::span<const Oid> relations) {
  const std::string table = context.target.table(context.table()), going = sql::in_relations(relations);
  for (const Statement& statement : context.target.catch_up(context.table())) context.ask(statement.sql);
  std::istringstream partitions(context.ask(
      fmt::format("SELECT _partition_id, min({1}) FROM {0} GROUP BY _partition_id HAVING max({1}) "
                  "ORDER BY _partition_id SETTINGS final = 0 FORMAT TabSeparated",
                  table, going)));
  std::vector<Statement> statements;
  bool is_whole = false;
  for (std::string id; partitions >> id >> is_whole;) {
    statements.push_back(
        {is_whole ? fmt::format("ALTER TABLE {} DROP PARTITION ID {} SETTINGS max_partition_size_to_drop = 0",
                                table, sql::text(id))
                  : fmt::format("ALTER TABLE {} DELETE IN PARTITION ID {} WHERE {}", table, sql::text(id),
                                going)});
  }
  return statements;
}

}  // namespace walsift
