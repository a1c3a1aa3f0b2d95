#include "sink/clickhouse/former_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

// All words of the views that may read the table. An alias too many does no harm.
std::set<std::string> words_of_views(const StepContext& context) {
  const std::string table(context.target.locate(context.entry.table).name);
  std::istringstream queries(
      context.ask("SELECT as_select FROM system.tables WHERE engine IN ('View', 'MaterializedView') AND "
                  "lower(database) NOT IN ('system', 'information_schema') FORMAT TabSeparatedRaw"));
  std::set<std::string> all;
  for (std::string query; std::getline(queries, query);) {
    std::set<std::string> words;
    for (const sql::Token& token : sql::tokens(query)) words.insert(sql::unquoted(token.text));
    if (words.contains(table)) all.merge(words);
  }
  return all;
}

}  // namespace

std::vector<TableDefinition::Column> former_names(const StepContext& context, const TableDefinition& live,
                                                  const TableDefinition& next) {
  std::vector<TableDefinition::Column> aliases;
  if (!context.ask || live.owner != next.owner) return aliases;
  for (const TableDefinition::Column& old : live.columns) {
    const auto now = std::ranges::find(next.columns, old.number, &TableDefinition::Column::number);
    if (old.number == 0 || now == next.columns.end() || next.find(old.name) != nullptr) continue;
    aliases.push_back({old.name,
                       now->type,
                       {{"ALIAS", sql::name(now->name)}, {"COMMENT", std::string(kFormerNameComment)}}});
  }
  if (aliases.empty()) return aliases;
  const std::set<std::string> words = words_of_views(context);
  const bool takes_all = live.has_views && words.contains("*");
  std::erase_if(aliases, [&](const auto& alias) { return !words.contains(alias.name) && !takes_all; });
  return aliases;
}

}  // namespace walsift
