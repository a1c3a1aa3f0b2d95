#include "rows/cluster/chosen_cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/human.h"
#include "base/option_names.h"
#include "rows/source/snapshot_source.h"

namespace walsift {
namespace {

constexpr std::size_t kDatabasesListed = 12;

}  // namespace

std::unique_ptr<ClusterSource> open_cluster(Sources& sources, const SourceOptions& options,
                                            WalIndex& wal_index, Lsn start) {
  if (!options.snapshot_path.empty()) {
    throw UsageError("a snapshot file has only one database",
                     worded("For several, use <base-backup> or <dsn> in place of <catalog>."));
  }
  if (sources.builds_on_backup() && (options.dsn.empty() || wal_index.floor(start) <= sources.backup().end()))
    return cluster_in_backup(*sources.pages());
  return cluster_on_server(options.dsn, load_snapshot(options).moment);
}

bool is_chosen(const DatabaseLife& database, const DatabaseChoice& choice, Lsn lsn) {
  return choice.matches(database.name_at(lsn)) ||
         (!database.name_in_source.empty() && choice.matches(database.name_in_source));
}

std::vector<UsageError> unmatched_databases(const ClusterHistory& cluster, const DatabaseChoice& choice) {
  std::set<std::string> known;
  for (const DatabaseLife& database : cluster.databases()) {
    known.insert(database.name_in_source);
    for (const auto& [since, name] : database.names) known.insert(name);
  }
  return unmatched_databases(std::move(known), choice);
}

std::vector<UsageError> unmatched_databases(std::set<std::string> known, const DatabaseChoice& choice) {
  known.erase("");
  const std::vector<std::string> names(known.begin(), known.end());
  std::vector<UsageError> errors;
  for (const Wildcard& pattern : choice.patterns()) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return pattern.matches(name); })) continue;
    const std::optional<std::string> nearest = nearest_name(pattern.text(), names);
    const std::span listed(names.data(), std::min(names.size(), kDatabasesListed));
    errors.emplace_back(worded("no database matches <dbname> {}", pattern.text()),
                        nearest ? fmt::format("Did you mean {}?", *nearest)
                                : fmt::format("There are {}{}.", fmt::join(listed, ", "),
                                              listed.size() < names.size() ? " and more" : ""));
  }
  return errors;
}

}  // namespace walsift
