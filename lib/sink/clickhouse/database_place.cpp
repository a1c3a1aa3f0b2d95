#include "sink/clickhouse/database_place.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <sstream>

#include "sink/clickhouse/deployment.h"
#include "sink/clickhouse/distributed.h"
#include "sink/clickhouse/sql.h"
#include "sink/export/database_folders.h"

namespace walsift {
namespace {

std::string waiting_name(const DatabaseExport& database) {
  return fmt::format("_walsift_moving_{}_{}", raw(database.database.oid), database.database.since.value);
}

bool once_had(const DatabaseExport& database, const std::string& name) {
  return std::ranges::count(database.former_names, name) > 0;
}

// On one shard.
class DatabaseMover {
 public:
  explicit DatabaseMover(const LoadOptions& options) : client_(options.connection), target_(options.target) {
    fit_to_server(client_, target_);
  }

  void place(const DatabaseExport& own, const std::vector<DatabaseExport>& all) {
    if (has_tables_of(own, own.name)) return;
    bool was_another = false;
    for (const DatabaseExport& other : all) {
      if (!once_had(other, own.name)) continue;
      was_another = true;
      if (has_tables_of(other, own.name))
        rename(own.name, exists(other.name) ? waiting_name(other) : other.name);
    }
    std::vector<std::string> names = own.former_names;
    names.push_back(waiting_name(own));
    const auto found =
        std::ranges::find_if(names, [&](const auto& name) { return has_tables_of(own, name); });
    if (found == names.end()) return;
    if (was_another && exists(own.name) && tables_in(own.name, "name != '_walsift_ledger'").empty())
      client_.change(fmt::format("DROP DATABASE IF EXISTS {}{}", sql::name(own.name), target_.on_cluster()));
    if (exists(own.name)) {
      throw Error(fmt::format("the database {} is to be renamed to {}, which {} has already",
                              sql::name(*found), sql::name(own.name), client_.server()),
                  "Rename or drop that one.");
    }
    rename(*found, own.name);
  }

 private:
  bool exists(const std::string& name) { return client_.run("EXISTS DATABASE " + sql::name(name)) == "1\n"; }

  std::vector<std::string> tables_in(const std::string& database, const std::string& condition) {
    std::istringstream rows(client_.run(
        fmt::format("SELECT name FROM system.tables WHERE database = {} AND {} FORMAT TabSeparated",
                    sql::text(database), condition)));
    std::vector<std::string> names;
    for (std::string line; std::getline(rows, line);) names.push_back(sql::unquoted("'" + line + "'"));
    return names;
  }

  bool has_tables_of(const DatabaseExport& database, const std::string& name) {
    const SourceIdentity source{.system_id = database.system_id, .database = database.database.oid};
    return !tables_in(name, fmt::format("startsWith(comment, {}) AND position(comment, {}) > 0 LIMIT 1",
                                        sql::text(kOwnerPrefix), sql::text(source_words(source) + ".")))
                .empty();
  }

  // Distributed tables name the database that they read. The loader makes those for the new name.
  void rename(const std::string& from, const std::string& to) {
    if (!target_.spread.cluster.empty()) {
      Target over = target_;
      over.database = from;
      over = distributed_target(over);
      for (const std::string& table : tables_in(over.database, "engine = 'Distributed'"))
        client_.change(fmt::format("DROP TABLE IF EXISTS {}{}", over.table(table), over.on_cluster()));
    }
    client_.change(
        fmt::format("RENAME DATABASE {} TO {}{}", sql::name(from), sql::name(to), target_.on_cluster()),
        "EXISTS DATABASE " + sql::name(to));
  }

  Client client_;
  Target target_;
};

}  // namespace

void take_database_name(const LoadOptions& options, const std::string& folder) {
  const std::string& name = options.target.database;
  const auto is_concerned = [&name](const DatabaseExport& each) {
    return each.name == name ? !each.former_names.empty() : once_had(each, name);
  };
  if (std::ranges::none_of(list_database_folders(folder), is_concerned)) return;

  // One thread renames at a time. A database whose name changes meanwhile has a loader that comes after.
  static std::timed_mutex renaming;
  std::unique_lock lock(renaming, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(100))) {
    if (options.connection.stop && options.connection.stop()) throw Stopped();
  }
  const std::vector<DatabaseExport> all = list_database_folders(folder);
  const auto own = std::ranges::find(all, name, &DatabaseExport::name);
  if (own == all.end())
    throw Error(fmt::format("the folder of the database \"{}\" has been renamed", name), "Run again.");
  for (std::size_t shard = 0; shard < options.urls.size(); ++shard)
    DatabaseMover(options.for_shard(shard)).place(*own, all);
}

}  // namespace walsift
