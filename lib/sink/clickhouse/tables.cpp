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

std::string TargetTables::meet(const std::string& name) {
  const Target::Location location = target_.locate(name);
  if (location.database == target_.database) return std::string(location.name);
  if (other_databases_.emplace(location.database).second) forget();
  return name;
}

std::string TargetTables::in_databases() const {
  if (other_databases_.empty()) return "database = " + sql::text(target_.database);
  return fmt::format("database IN ({}, {})", sql::text(target_.database),
                     sql::list(other_databases_, sql::text));
}

std::string TargetTables::listed_name(std::string_view column) const {
  return fmt::format("if(database = {0}, {1}, concat(database, '/', {1}))", sql::text(target_.database),
                     column);
}

std::optional<TableDefinition> TargetTables::find(const std::string& name) {
  meet(name);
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

std::vector<std::optional<std::string>> TargetTables::comments_on_lsn(const std::vector<std::string>& names) {
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < names.size(); ++i) places[meet(names[i])] = i;
  std::istringstream rows(client_.run(
      fmt::format("SELECT {}, comment FROM system.columns WHERE {} AND name = '_lsn' FORMAT TabSeparated",
                  listed_name("table"), in_databases())));
  std::vector<std::optional<std::string>> comments(names.size());
  for (std::string name, comment; std::getline(rows, name, '\t') && std::getline(rows, comment);) {
    if (const auto place = places.find(sql::unquoted("'" + name + "'")); place != places.end())
      comments[place->second] = sql::unquoted("'" + comment + "'");
  }
  return comments;
}

bool TargetTables::has_draft(const std::string& name) {
  const std::string listed = meet(name);
  if (!drafts_) {
    std::istringstream names(client_.run(
        fmt::format("SELECT {} FROM system.tables WHERE {} AND startsWith(name, {}) FORMAT TabSeparated",
                    listed_name("name"), in_databases(), sql::text(kDraftPrefix))));
    drafts_.emplace();
    for (std::string line; std::getline(names, line);) drafts_->insert(sql::unquoted("'" + line + "'"));
  }
  return drafts_->contains(listed);
}

std::optional<std::string> TargetTables::find_by_deed(const std::string& deed) {
  if (!moved_) {
    std::istringstream rows(client_.run(
        fmt::format("SELECT extract(comment, 'Moved from [0-9a-f]+ by') AS deed, {} FROM system.columns "
                    "WHERE {} AND name = '_version' AND deed != '' FORMAT TabSeparated",
                    listed_name("table"), in_databases())));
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

// The places in `names` of the tables that need a closer look, as they have changed since the last one.
std::vector<std::size_t> TargetTables::find_unchecked(const std::vector<std::string>& names,
                                                      const std::string& export_id) {
  std::vector<std::string> listed, bare;
  for (const std::string& name : names) {
    listed.push_back(meet(name));
    bare.emplace_back(target_.locate(name).name);
  }
  std::istringstream rows(client_.run(fmt::format(
      "SELECT indexOf({0}, {3}) - 1 AS place, cityHash64(create_table_query) FROM system.tables WHERE {1} "
      "AND name IN {4} AND place >= 0 AND (multiSearchAny(create_table_query, [' TTL ', ' CHECK ']) OR "
      "position(create_table_query, {2}) = 0) FORMAT TabSeparated",
      sql::texts(listed), in_databases(),
      sql::text(fmt::format("{}{}. {}", kHolderLabel, export_id, kColumnsLabel)), listed_name("name"),
      sql::texts(bare))));
  std::vector<std::size_t> places;
  std::size_t index = 0;
  for (std::string checksum; rows >> index >> checksum && index < names.size();) {
    if (checked_[names[index]] != checksum) places.push_back(index);
  }
  return places;
}

bool TargetTables::are_ready_for_rows(const std::vector<std::string>& names, const std::string& export_id) {
  return find_unchecked(names, export_id).empty();
}

void TargetTables::prepare_for_rows(const std::vector<std::string>& names, const std::string& export_id,
                                    const Check& check) {
  for (const std::size_t index : find_unchecked(names, export_id)) {
    const std::string& name = names[index];
    const std::optional<TableDefinition> table = find(name);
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
  for (const std::string& name : names) meet(name);
  // A table of the first release names no export, and has only its owner's comment.
  std::istringstream rows(client_.run(
      fmt::format("SELECT {} FROM system.tables WHERE {} AND position(create_table_query, ' TTL ') > 0 AND "
                  "(position(create_table_query, {}) > 0 OR (startsWith(comment, {}) AND "
                  "position(create_table_query, {}) = 0)) FORMAT TabSeparated",
                  listed_name("name"), in_databases(),
                  sql::text(fmt::format("{}{}. {}", kHolderLabel, export_id, kColumnsLabel)),
                  sql::text(kOwnerPrefix), sql::text(fmt::format(". {}", kColumnsLabel)))));
  for (std::string line; std::getline(rows, line);) {
    const auto name = std::ranges::find(names, sql::unquoted("'" + line + "'"));
    if (name == names.end()) continue;
    prepare_for_rows({*name}, export_id, [&](std::size_t, const TableDefinition& table) {
      check(static_cast<std::size_t>(name - names.begin()), table);
    });
  }
}

}  // namespace walsift
