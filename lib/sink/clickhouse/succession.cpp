#include "sink/clickhouse/succession.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

#include "sink/clickhouse/sql.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

class SuccessionPlanner {
 public:
  SuccessionPlanner(const std::vector<OwnedTable>& tables, const Target& target, const Manifest& manifest)
      : target_(target), manifest_(manifest), source_(source_words(manifest.source)) {
    for (const Entry& entry : manifest.entries) {
      const auto* const create = std::get_if<CreateStep>(&entry.action);
      if (create == nullptr || !create->replaces || entry.lsn != manifest.entries.front().lsn) continue;
      names_.emplace(entry.oid, shortest_name(target, entry.table));
      wanted_.insert(shortest_name(target, entry.table));
    }
    for (const OwnedTable& table : tables) {
      present_.insert(table.name);
      const bool is_replaced = wanted_.contains(table.name) && (table.source == source_ || target.takes_over);
      if (is_replaced || new_name(table) != nullptr) displaced_.emplace(table.source, table.holder);
    }
  }

  void add(const OwnedTable& table, const std::vector<LoadedExport>& exports, Succession& succession) {
    if (wanted_.contains(table.name) || table.holder == manifest_.id || table.is_retired()) return;
    if (!displaced_.contains({table.source, table.holder})) return;
    const Lsn lsn = manifest_.entries.front().lsn;
    const auto step = [&](Entry::Action action) {
      succession.steps.push_back({0, lsn, table.oid, table.name, "", std::move(action)});
    };
    if (table.is_aside()) return step(DropStep{});
    if (const std::string* const name = new_name(table); name != nullptr && present_.insert(*name).second)
      return step(RenameStep{*name});
    const auto earlier = std::ranges::find(exports, table.holder, &LoadedExport::id);
    if (!manifest_.settings.tables.empty() &&
        (earlier == exports.end() || earlier->selection != selection_checksum(manifest_))) {
      succession.warnings.push_back(fmt::format(
          "{} is left as it is: the export that fed it had other entries than this one, which lacks it",
          target_.table(table.name)));
      return;
    }
    const std::string kept = free_name(dropped_name(table.name, lsn),
                                       [this](const std::string& name) { return present_.contains(name); });
    step(DropStep{kept});
    succession.warnings.push_back(fmt::format("{} becomes {}, as the new export has no such table",
                                              target_.table(table.name), sql::name(kept)));
  }

 private:
  // Oids mean nothing in another cluster.
  const std::string* new_name(const OwnedTable& table) const {
    const auto found = names_.find(table.oid);
    return table.source == source_ && found != names_.end() ? &found->second : nullptr;
  }

  const Target& target_;
  const Manifest& manifest_;
  const std::string source_;
  std::map<Oid, std::string> names_;  // of the tables that the export begins with
  std::set<std::string> wanted_, present_;
  std::set<std::pair<std::string, std::string>> displaced_;  // exports, by source and id
};

}  // namespace

// A design may name the target's own database.
std::string shortest_name(const Target& target, const std::string& name) {
  const Target::Location location = target.locate(name);
  return location.database == target.database ? std::string(location.name) : name;
}

bool OwnedTable::is_retired() const {
  return std::ranges::any_of(std::array{"__dropped_", "__until_", "_tmp_replace_"},
                             [&](const char* mark) { return name.find(mark) != std::string::npos; });
}

bool OwnedTable::is_aside() const {
  const std::string_view bare = std::string_view(name).substr(name.find('/') + 1);
  return bare.starts_with(kDraftPrefix) || bare.starts_with(kSparePrefix) || bare.starts_with(kMovePrefix);
}

std::vector<OwnedTable> list_owned_tables(Client& client, const Target& target, const Manifest& manifest) {
  std::set<std::string_view> databases;
  for (const auto& [oid, table] : manifest.tables) databases.insert(target.locate(table.name).database);
  return list_owned_tables(client, target, std::move(databases));
}

// A table of the first release has its owner in its own comment.
std::vector<OwnedTable> list_owned_tables(Client& client, const Target& target,
                                          std::set<std::string_view> other_databases) {
  other_databases.insert(target.database);
  std::istringstream rows(client.run(fmt::format(
      "SELECT extractGroups(create_table_query, {}) AS owner, extract(create_table_query, {}), "
      "create_table_query LIKE '%HASH %', "
      "if(database = {}, name, concat(database, '/', name)) FROM system.tables WHERE database IN ({}) AND "
      "notEmpty(owner) AND endsWith(engine, 'MergeTree') FORMAT TabSeparated",
      sql::text(fmt::format("{}table ([0-9]+) (of database [0-9]+ in cluster [0-9]+)", kOwnerPrefix)),
      sql::text(fmt::format("{}([^. ]+)[.] ", kHolderLabel)), sql::text(target.database),
      sql::list(other_databases, sql::text))));
  std::vector<OwnedTable> tables;
  for (std::string owner, holder, hashes, name;
       std::getline(rows, owner, '\t') && std::getline(rows, holder, '\t') &&
       std::getline(rows, hashes, '\t') && std::getline(rows, name);) {
    const std::vector<std::string> parts = sql::split_list(owner.substr(1, owner.size() - 2));
    tables.push_back({.name = sql::unquoted("'" + name + "'"),
                      .oid = static_cast<Oid>(std::stoul(sql::unquoted(parts.front()))),
                      .source = sql::unquoted(parts.back()),
                      .holder = holder,
                      .may_have_hashes = hashes == "1"});
  }
  return tables;
}

Succession plan_succession(const std::vector<OwnedTable>& tables, const std::vector<LoadedExport>& exports,
                           const Target& target, const Manifest& manifest) {
  Succession succession;
  SuccessionPlanner planner(tables, target, manifest);
  for (const OwnedTable& table : tables) planner.add(table, exports, succession);
  return succession;
}

}  // namespace walsift
