#include "sink/clickhouse/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <sstream>

#include "sink/clickhouse/markers.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

std::string marker_sparing_actions(const TableDefinition& table) {
  std::vector<std::string> actions;
  for (const TableDefinition::Element& element : table.elements) {
    if (const std::string body = check_sparing_markers(element, table); body != element.body)
      actions.push_back(fmt::format("DROP {0}, ADD {0}{1}", element.head, body));
  }
  if (const std::string ttl = ttl_sparing_markers(table); ttl != table.clause("TTL"))
    actions.push_back("MODIFY TTL " + ttl);
  return sql::list(actions, std::identity());
}

}  // namespace

std::optional<TableDefinition> TargetTables::find(const std::string& name) {
  std::istringstream row(
      client_.run(fmt::format("SELECT cityHash64(create_table_query), notEmpty(dependencies_table), "
                              "create_table_query{} FORMAT TabSeparatedRaw",
                              target_.from_tables(name))));
  std::string checksum;
  bool has_views = false;
  if (!(row >> checksum >> has_views)) return std::nullopt;
  TableDefinition table = TableDefinition::parse(std::string(std::istreambuf_iterator<char>(row), {}));
  table.checksum = std::move(checksum);
  table.has_views = has_views;
  return table;
}

bool TargetTables::has_draft(const std::string& name) {
  if (!drafts_) {
    std::istringstream names(client_.run(fmt::format(
        "SELECT name FROM system.tables WHERE database = {} AND startsWith(name, {}) FORMAT TabSeparated",
        sql::text(target_.database), sql::text(kDraftPrefix))));
    drafts_.emplace(std::istream_iterator<std::string>(names), std::istream_iterator<std::string>());
  }
  return drafts_->contains(name);
}

std::optional<std::string> TargetTables::find_by_deed(const std::string& deed) {
  if (!moved_) {
    std::istringstream rows(client_.run(
        fmt::format("SELECT extract(comment, 'Moved from [0-9a-f]+ by') AS deed, table FROM system.columns "
                    "WHERE database = {} AND name = '_version' AND deed != '' FORMAT TabSeparated",
                    sql::text(target_.database))));
    moved_.emplace();
    for (std::string found, name; std::getline(rows, found, '\t') && std::getline(rows, name);)
      (*moved_)[found] = sql::unquoted("'" + name + "'");
  }
  const auto found = moved_->find(deed);
  return found != moved_->end() ? std::optional(found->second) : std::nullopt;
}

void TargetTables::forget() {
  drafts_.reset();
  moved_.reset();
}

void TargetTables::prepare_for_rows(const std::vector<std::string>& names, const std::string& export_id,
                                    const Check& check) {
  std::istringstream rows(client_.run(fmt::format(
      "SELECT indexOf({0}, name) - 1, cityHash64(create_table_query) FROM system.tables WHERE database = {1} "
      "AND name IN {0} AND (multiSearchAny(create_table_query, [' TTL ', ' CHECK ']) OR "
      "position(create_table_query, {2}) = 0) FORMAT TabSeparated",
      sql::texts(names), sql::text(target_.database),
      sql::text(fmt::format("{}{}. {}", kHolderLabel, export_id, kColumnsLabel)))));
  std::size_t index = 0;
  for (std::string checksum; rows >> index >> checksum && index < names.size();) {
    const std::string& name = names[index];
    const std::optional<TableDefinition> table = checked_[name] != checksum ? find(name) : std::nullopt;
    if (!table) continue;
    check(index, *table);
    if (const std::string actions = marker_sparing_actions(*table); actions.empty()) {
      checked_[name] = table->checksum;
    } else {
      client_.change(fmt::format("ALTER TABLE {} {} SETTINGS materialize_ttl_after_modify = 0",
                                 target_.table(name), actions));
    }
  }
}

void TargetTables::check_own(const std::vector<std::string>& names, const std::string& export_id,
                             const Check& check) {
  if (names.empty()) return;
  std::istringstream rows(client_.run(fmt::format(
      "SELECT name FROM system.tables WHERE database = {} AND position(create_table_query, ' TTL ') > 0 AND "
      "position(create_table_query, {}) > 0 FORMAT TabSeparated",
      sql::text(target_.database),
      sql::text(fmt::format("{}{}. {}", kHolderLabel, export_id, kColumnsLabel)))));
  for (std::string line; std::getline(rows, line);) {
    const auto name = std::ranges::find(names, sql::unquoted("'" + line + "'"));
    if (name == names.end()) continue;
    prepare_for_rows({*name}, export_id, [&](std::size_t, const TableDefinition& table) {
      check(static_cast<std::size_t>(name - names.begin()), table);
    });
  }
}

}  // namespace walsift
