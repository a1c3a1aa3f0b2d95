#include "inspect/txns/rescue.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/shell_word.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

bool loses_table_data(const Ddl& step) {
  return step.loses_data && step.kind == "table" && !step.tables.empty();
}

// A table is asked for by the name that it had before the transaction. A schema that was dropped stands for
// its tables, and a partitioned table for its partitions.
std::string table_options(const std::vector<Ddl>& ddl) {
  std::unordered_map<Oid, const Ddl*> first_steps;
  std::set<std::string> dropped_schemas, covered, words;
  for (const Ddl& step : ddl) {
    if (step.kind == "table" && !step.tables.empty()) first_steps.try_emplace(step.relation, &step);
    if (step.kind == "schema" && step.action == DdlAction::kDrop) dropped_schemas.insert(step.name);
    if (loses_table_data(step)) covered.insert(step.name);
  }
  const auto is_covered = [&](const RelationName& name) { return covered.contains(name.qualified()); };
  for (const Ddl& step : ddl) {
    if (!loses_table_data(step) || std::any_of(step.tables.begin() + 1, step.tables.end(), is_covered))
      continue;
    const RelationName& name = first_steps.at(step.relation)->tables.front();
    words.insert(dropped_schemas.contains(name.schema)
                     ? shell_word(quoted_name(name.schema) + ".*")
                     : entry_word(name.schema, name.name, step.has_children));
  }
  std::string options;
  for (const std::string& word : words) options += " --table " + word;
  return options;
}

// Otherwise the tables' places may be taken, or other rows be in them.
bool does_only(const Transaction& transaction, DdlAction action) {
  return transaction.tables.empty() && std::ranges::all_of(transaction.ddl, [&](const Ddl& step) {
           return step.kind != "table" || step.action == action;
         });
}

}  // namespace

std::optional<Rescue> plan_rescue(const Transaction& transaction, std::string_view source) {
  if (transaction.outcome != Fate::kCommitted || !transaction.ddl_loses_data()) return std::nullopt;
  const std::string command = fmt::format("walsift extract{} --before {}", source, raw(transaction.xid));
  const auto any_loss = [&](const auto& is_meant) {
    return std::ranges::any_of(transaction.ddl,
                               [&](const Ddl& step) { return step.loses_data && is_meant(step); });
  };
  if (any_loss([](const Ddl& step) { return step.kind == "database"; }))
    return Rescue{command, {"pipe it into psql, in a new database: it makes and fills every table"}};
  if (any_loss([](const Ddl& step) { return step.file.has_value(); }))
    return Rescue{command, {"it gives a psql script of every table; --table chooses some"}};
  const std::string tables = table_options(transaction.ddl);
  if (tables.empty()) return std::nullopt;
  if (does_only(transaction, DdlAction::kDrop))
    return Rescue{command + tables, {"pipe it into psql: it makes the tables again, with their rows"}};
  if (does_only(transaction, DdlAction::kTruncate))
    return Rescue{command + tables + " --data-only", {"pipe it into psql: it puts the rows back"}};
  return Rescue{command + tables + " --into rescue",
                {"pipe it into psql: it puts the tables, as they were, in the schema rescue"}};
}

}  // namespace walsift
