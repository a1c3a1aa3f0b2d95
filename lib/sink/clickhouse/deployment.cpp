#include "sink/clickhouse/deployment.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "base/ascii.h"
#include "base/option_names.h"
#include "sink/clickhouse/sql.h"

namespace walsift {
namespace {

constexpr std::pair kOldestServer = {24, 8};

void check_server_version(Client& client) {
  const std::string text = client.version();
  std::pair<int, int> version;
  char dot = 0;
  std::istringstream(text) >> version.first >> dot >> version.second;
  if (version >= kOldestServer) return;
  throw Error(fmt::format("{} is version {}, and walsift needs {}.{} or later", client.server(), trim(text),
                          kOldestServer.first, kOldestServer.second),
              "Upgrade it, and run again.");
}

// One of system.clusters, as this server sees it.
struct ClusterShape {
  std::map<std::size_t, std::set<std::string>> shards;  // their replicas, by number
  std::size_t local = 0;                                // the number of this server's shard, or 0
  bool weighted = false;
};

std::map<std::string, ClusterShape> read_clusters(Client& client) {
  std::istringstream rows(
      client.run("SELECT cluster, shard_num, shard_weight, is_local, concat(host_name, ':', toString(port)) "
                 "FROM system.clusters FORMAT TabSeparated"));
  std::map<std::string, ClusterShape> clusters;
  for (std::string name, replica; std::getline(rows, name, '\t');) {
    std::size_t shard = 0, weight = 0;
    bool is_local = false;
    rows >> shard >> weight >> is_local >> std::ws;
    std::getline(rows, replica);
    ClusterShape& shape = clusters[sql::unquoted("'" + name + "'")];
    shape.shards[shard].insert(replica);
    shape.weighted |= weight != 1;
    if (is_local) shape.local = shard;
  }
  return clusters;
}

// Each shard takes the schema steps at its own pace, so ON CLUSTER must reach its replicas and no others.
std::string cluster_of_shard(const std::map<std::string, ClusterShape>& clusters, const std::string& whole) {
  const ClusterShape& shape = clusters.at(whole);
  const std::set<std::string>& replicas = shape.shards.at(shape.local);
  if (replicas.size() == 1) return {};
  for (const auto& [name, other] : clusters) {
    if (other.shards.size() == 1 && other.shards.begin()->second == replicas) return name;
  }
  throw Error(fmt::format("shard {} of the cluster {} has replicas, and no cluster consists of just those",
                          shape.local, sql::name(whole)),
              fmt::format("Add one to remote_servers, of any name, with one shard and the replicas {}.",
                          sql::list(replicas, std::identity())));
}

void fit_to_cluster(Client& client, Target& target) {
  const std::map<std::string, ClusterShape> clusters = read_clusters(client);
  const std::string name = sql::name(target.cluster);
  const auto found = clusters.find(target.cluster);
  if (found == clusters.end() || found->second.local == 0) {
    throw Error(fmt::format("{} is in no cluster {}", client.server(), name),
                worded("Give <cluster> a name for which system.clusters has a row with is_local."));
  }
  const ClusterShape& shape = found->second;
  if (shape.shards.size() != target.shard.count || shape.local != target.shard.index + 1) {
    throw Error(worded("{} is shard {} of {} in the cluster {}, but <url> number {} of {}", client.server(),
                       shape.local, shape.shards.size(), name, target.shard.index + 1, target.shard.count),
                worded("Give one <url> for each shard, in the order of shard_num in system.clusters."));
  }
  if (target.shard.count == 1) return;
  target.spread = {.cluster = target.cluster, .weighted = shape.weighted};
  target.cluster = cluster_of_shard(clusters, target.spread.cluster);
}

// Such a database passes each statement on to all its servers.
void fit_to_replicated_database(Client& client, Target& target) {
  const std::map<std::string, ClusterShape> clusters = read_clusters(client);
  const auto own = clusters.find(target.database);
  if (own != clusters.end() && own->second.shards.size() > 1) {
    throw Error(fmt::format("the Replicated database {} has several shards, which cannot take a schema step "
                            "one by one",
                            sql::name(target.database)),
                worded("Give a <target-database> with the engine Atomic, and <cluster>."));
  }
  target.cluster.clear();
  target.sharing = Sharing::kReplicatedDatabase;
}

// The ledger may reach a replica that the rows have not, so an insert must outlast the loss of the server
// that took it. A mutation need not wait for the others: each runs them in order.
ServerHabits habits_of_replicas() {
  return {.settings = {"insert_quorum=auto", "mutations_sync=1", "alter_sync=1",
                       "distributed_ddl_output_mode=throw_only_active"}};
}

// Each request may reach another replica. The value 3 waits for all that are not asleep.
ServerHabits habits_of_cloud() {
  return {.settings = {"select_sequential_consistency=1", "mutations_sync=3", "alter_sync=3",
                       "distributed_ddl_output_mode=throw_only_active"},
          .balanced_over = "default"};
}

}  // namespace

void fit_to_server(Client& client, Target& target) {
  check_server_version(client);
  bool is_cloud = false;
  std::string engine = "Atomic";  // of one that is yet to be made
  std::istringstream row(
      client.run(fmt::format("SELECT toUInt8(getSetting('cloud_mode')), (SELECT any(engine) FROM "
                             "system.databases WHERE name = {}) FORMAT TabSeparated",
                             sql::text(target.database))));
  row >> is_cloud >> engine;
  if (is_cloud || engine == "Shared") {
    target.cluster.clear();
    target.sharing = Sharing::kCloud;
    return client.set_habits(habits_of_cloud());
  }
  if (engine == "Replicated") {
    fit_to_replicated_database(client, target);
  } else if (engine != "Atomic" && engine != "Overlay") {  // clickhouse-local's, over an Atomic one
    throw Error(fmt::format("the database {} has the engine {}, which cannot exchange two tables",
                            sql::name(target.database), engine),
                worded("Give a <target-database> with the engine Atomic, or a new name."));
  } else if (!target.cluster.empty()) {
    fit_to_cluster(client, target);
  }
  if (target.is_replicated()) client.set_habits(habits_of_replicas());
}

void choose_replica_path(Client& client, Target& target, std::string_view sample) {
  if (target.cluster.empty()) return;
  const std::string engine =
      client.run(fmt::format("SELECT engine_full{} FORMAT TabSeparatedRaw", target.from_tables(sample)));
  const std::vector<sql::Token> parts = sql::tokens(engine);  // Engine ( 'path' , 'replica' ...
  if (parts.size() < 5 || !parts[2].text.starts_with('\'')) return;
  const std::string path = sql::unquoted(parts[2].text);
  if (path.find("{uuid}") != std::string::npos) return;
  target.replica_path = fmt::format("{}, {}, ", sql::text(path + "_{uuid}"), parts[4].text);
}

}  // namespace walsift
