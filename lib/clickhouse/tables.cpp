#include "clickhouse/tables.h"

#include <fmt/core.h>

#include <iterator>
#include <sstream>

#include "clickhouse/additions.h"
#include "clickhouse/sql.h"

namespace walsift {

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

bool TargetTables::has_draft(Oid table) {
  if (!drafts_) {
    std::istringstream names(client_.run(fmt::format(
        "SELECT name FROM system.tables WHERE database = {} AND startsWith(name, {}) FORMAT TabSeparated",
        sql::text(target_.database), sql::text(kDraftPrefix))));
    drafts_.emplace(std::istream_iterator<std::string>(names), std::istream_iterator<std::string>());
  }
  return drafts_->contains(draft_name(table));
}

void TargetTables::forget() { drafts_.reset(); }

void TargetTables::spare_markers(const std::vector<std::string>& names) {
  std::istringstream rows(client_.run(fmt::format(
      "SELECT indexOf({0}, name) - 1, cityHash64(engine_full) FROM system.tables WHERE database = {1} "
      "AND name IN {0} AND position(engine_full, ' TTL ') > 0 FORMAT TabSeparated",
      sql::texts(names), sql::text(target_.database))));
  std::size_t index = 0;
  for (std::uint64_t hash = 0; rows >> index >> hash && index < names.size();) {
    const std::string& name = names[index];
    const std::optional<TableDefinition> table = checked_[name] != hash ? find(name) : std::nullopt;
    if (!table) continue;
    if (const std::string ttl = ttl_sparing_markers(*table); ttl == table->clause("TTL")) {
      checked_[name] = hash;
    } else {
      client_.change(fmt::format("ALTER TABLE {} MODIFY TTL {} SETTINGS materialize_ttl_after_modify = 0",
                                 target_.table(name), ttl));
    }
  }
}

}  // namespace walsift
