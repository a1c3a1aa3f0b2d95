#include "rows/cluster/rename_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/option_names.h"
#include "catalog/table_builder.h"
#include "pg/record/database.h"
#include "rows/cluster/chosen_cluster.h"

// The file is CBOR, as names need not be UTF-8:
//   [VERSION, SINCE, RESTART, [[DATABASE, TABLESPACE, [[TABLESPACE, FILE, CATALOG]...]]...],
//    [[OBJECT, KIND, PART, FROM, TO, COMMIT]...]]

namespace walsift {
namespace {

constexpr int kRenamesVersion = 1;
constexpr std::array kNamingCatalogs = {ClassRow::kOid, AttributeRow::kOid, NamespaceRow::kOid,
                                        InheritsRow::kOid};

std::map<LocalFile, Oid> files_of_initdb() {
  std::map<LocalFile, Oid> files;
  for (const Oid catalog : kNamingCatalogs) files[{.number = catalog}] = catalog;
  return files;
}

std::map<LocalFile, Oid> naming_files(const Catalog& catalog) {
  std::map<LocalFile, Oid> files = catalog.system_files;
  std::erase_if(files,
                [](const auto& each) { return std::ranges::count(kNamingCatalogs, each.second) == 0; });
  for (const Oid oid : kNamingCatalogs) {
    const auto* const row = catalog.find<ClassRow>(oid);
    if (row != nullptr && row->file_number != Oid{}) files[row->file()] = oid;
  }
  return files;
}

// A server may let the role into some databases only.
std::vector<std::optional<RolledCatalog>> catalogs_within_reach(
    ClusterHistory& history, std::span<const DatabaseLife* const> databases, Lsn lsn,
    const DecodeOptions& options) {
  if (options.source.dsn.empty()) return history.catalogs_at(databases, lsn);
  std::vector<std::optional<RolledCatalog>> catalogs(databases.size());
  for (std::size_t i = 0; i < databases.size(); ++i) {
    try {
      catalogs[i] = std::move(history.catalogs_at(databases.subspan(i, 1), lsn).front());
    } catch (const Error& error) {
      options.warn(fmt::format(
          "renames in the database {} are seen only if VACUUM FULL has not moved its catalogs: {}",
          databases[i]->label_at(lsn), error.summary()));
    }
  }
  return catalogs;
}

class RenameCollector {
 public:
  explicit RenameCollector(std::map<Rename, Lsn>& renames) : renames_(renames) {
    for (const auto& [rename, lsn] : renames) {
      if (rename.kind == Rename::Kind::kDetach) former_parents_.insert(Oid{rename.part});
    }
  }

  // DROP TABLE detaches too, and a table's last name matters only to those that have left it.
  void take(const CatalogCommit& commit) {
    commit_ = commit.lsn;
    for (const Oid object : commit.announced) add({object, Rename::Kind::kUnseen});
    std::map<Oid, ClassRow> dropped;
    std::vector<InheritsRow> cut;
    for (const auto& [lsn, change] : commit.changes) {
      take_rename(change);
      if (change.after) continue;
      if (const auto* const table = change.before_as<ClassRow>()) dropped[table->oid] = *table;
      if (const auto* const link = change.before_as<InheritsRow>()) cut.push_back(*link);
    }
    for (const InheritsRow& link : cut) {
      if (dropped.contains(link.child)) continue;
      add({link.child, Rename::Kind::kDetach, raw(link.parent)});
      former_parents_.insert(link.parent);
    }
    for (const auto& [oid, table] : dropped) {
      if (!former_parents_.contains(oid)) continue;
      add({oid, Rename::Kind::kTable, 0, table.name});
      add({oid, Rename::Kind::kMove, raw(table.schema)});
    }
  }

 private:
  void take_rename(const CatalogChange& change) {
    using enum Rename::Kind;
    if (const auto* const was = change.before_as<NamespaceRow>()) {
      const auto* const is = change.after_as<NamespaceRow>();
      const std::string name = is != nullptr ? is->name : "";
      if (name != was->name) add({was->oid, kSchema, 0, was->name, name});
    }
    if (!change.before || !change.after) return;
    if (const auto* const was = change.before_as<ClassRow>(); was != nullptr && is_user_table(*was)) {
      const ClassRow& is = *change.after_as<ClassRow>();
      if (is.name != was->name) add({is.oid, kTable, 0, was->name, is.name});
      if (is.schema != was->schema) add({is.oid, kMove, raw(was->schema)});
    }
    if (const auto* const was = change.before_as<AttributeRow>()) {
      const AttributeRow& is = *change.after_as<AttributeRow>();
      if (is.name != was->name && !is.dropped) add({is.relation, kColumn, is.key().part, was->name, is.name});
    }
  }

  void add(Rename rename) {
    Lsn& first = renames_.try_emplace(std::move(rename), commit_).first->second;
    first = std::min(first, commit_);
  }

  std::map<Rename, Lsn>& renames_;
  std::set<Oid> former_parents_;
  Lsn commit_;
};

}  // namespace

RenameWatch::RenameWatch(std::string path, DecodeOptions options, ThreadPool& pool)
    : path_(std::move(path)), options_(std::move(options)), pool_(pool) {
  if (std::filesystem::exists(path_)) load();
}

WalSource RenameWatch::source_of(Archive& archive) const {
  archive.refresh();
  return {archive, archive.lineage(options_.range.timeline), pool_, options_.memory};
}

void RenameWatch::keep_up(Archive& archive, const ScoutedCluster& cluster) {
  const std::lock_guard lock(mutex_);
  if (state_ && state_->restart == cluster.restart) return;
  const WalSource wal = source_of(archive);
  State next = state_ ? *state_ : begin(wal, cluster);
  try {
    if (next.restart < cluster.restart) read(wal, cluster.restart, next);
  } catch (const Error&) {
    return;  // only a new database needs it, and then `before` meets the same
  }
  next.restart = cluster.restart;  // a failover may move it back
  state_ = std::move(next);
  ahead_.reset();
  save();
}

Renames RenameWatch::before(Archive& archive, Lsn end) try {
  const std::lock_guard lock(mutex_);
  if (end > state_.value().restart && (!ahead_ || ahead_->restart < end)) {
    State next = *state_;
    read(source_of(archive), end, next);
    next.restart = end;
    ahead_ = std::move(next);
  }
  Renames found;
  for (const auto& [rename, commit] : ahead_.value_or(*state_).renames) {
    if (commit < end) found.all.insert(rename);
  }
  return found;
} catch (const WalError& error) {
  throw Error("it is not known what its template has renamed, as " + error.summary(),
              fmt::format("Add that WAL. Or give the hashed and excluded columns also by the names that they "
                          "have now, and delete \"{}\".",
                          path_));
}

// VACUUM FULL gives catalogs other files. A database that takes no connections is out of a server's reach.
RenameWatch::State RenameWatch::begin(const WalSource& wal, const ScoutedCluster& cluster) const {
  State state{.since = std::max(cluster.changed, cluster.restart), .restart = cluster.restart};
  const SourceOptions quiet = unannounced(options_.source);
  Sources sources(quiet, wal, BackupNeed::of(options_));
  WalIndex index(wal, sources.near_xid());
  const std::unique_ptr<ClusterSource> source = open_cluster(sources, quiet, index, state.since);
  ClusterHistory history(*source, wal, index, state.since);
  std::vector<const DatabaseLife*> alive;
  for (const DatabaseLife& life : history.databases()) {
    if (life.created < state.since && life.dropped >= state.since) alive.push_back(&life);
  }
  const std::vector<std::optional<RolledCatalog>> catalogs =
      catalogs_within_reach(history, alive, state.since, options_);
  for (std::size_t i = 0; i < alive.size(); ++i) {
    const std::optional<RolledCatalog>& rolled = catalogs[i];
    state.databases[alive[i]->row.oid] =
        rolled ? Database{rolled->catalog.placement.tablespace_at(state.since), naming_files(rolled->catalog)}
               : Database{alive[i]->row.tablespace, files_of_initdb()};
  }
  return state;
}

// A copy has the files of its template, which the WAL may not name. Returns the databases that are dropped.
std::set<Oid> RenameWatch::find_new_databases(const WalSource& wal, Lsn end, State& state) {
  std::map<LocalFile, Oid> any_files;
  for (const auto& [oid, database] : state.databases)
    any_files.insert(database.files.begin(), database.files.end());
  std::set<Oid> moving;
  std::set<Oid> dropped;
  wal.for_each_control_record(state.restart, end, {Rmgr::kDatabase}, [&](const Record& record) {
    if (record.rmgr() != Rmgr::kDatabase || database_op(record) == DatabaseOp::kUnknown) return true;
    if (database_op(record) == DatabaseOp::kDrop) {
      // A move ends by dropping the folder that it has left.
      const DatabaseDrop drop = parse_database_drop(record);
      if (moving.erase(drop.database) == 0) dropped.insert(drop.database);
      return true;
    }
    const DatabaseCreate create = parse_database_create(record);
    const auto source = state.databases.find(create.source_database);
    if (create.database == create.source_database) {
      moving.insert(create.database);
    } else if (source != state.databases.end() && source->second.tablespace == create.source_tablespace) {
      state.databases[create.database].tablespace = create.tablespace;
      state.databases[create.database].files.insert(any_files.begin(), any_files.end());
    } else {
      state.databases.try_emplace(create.database, create.tablespace, any_files);
    }
    dropped.erase(create.database);
    return true;
  });
  return dropped;
}

// What a template's catalogs were moved to within the stretch, its copies have too, so that takes another
// pass.
void RenameWatch::read(const WalSource& wal, Lsn end, State& state) {
  const std::set<Oid> dropped = find_new_databases(wal, end, state);
  std::deque<Catalog> catalogs;
  std::vector<HistoryRequest> requests;
  std::map<LocalFile, Oid> known, learnt;
  for (const auto& [oid, database] : state.databases) {
    Catalog& catalog = catalogs.emplace_back();
    catalog.major = wal.major().number;
    catalog.placement = {oid, database.tablespace};
    catalog.system_files = database.files;
    known.insert(database.files.begin(), database.files.end());
    requests.push_back({&catalog, [&state](FullXid, Lsn commit) { return commit >= state.since; }});
  }
  WalIndex index(wal, FullXid{});
  const StartPoint start = index.before(state.restart);
  const std::vector<CatalogHistory> histories = read_catalog_histories(
      wal, index, requests,
      {.start = start, .end = end, .near_xid = start.horizon != kMaxFullXid ? start.horizon : FullXid{}});
  RenameCollector collector(state.renames);
  for (std::size_t i = 0; i < catalogs.size(); ++i) {
    if (const std::optional<WalError>& damage = histories[i].damage) throw WalError(*damage);
    if (histories[i].end + kLongPageHeaderSize < end)
      throw Error(fmt::format("the WAL up to {} is not here yet, which tells what was renamed", end.text()));
    histories[i].commits.for_each(std::max(state.since, state.restart),
                                  [&](const CatalogCommit& commit) { collector.take(commit); });
    std::ranges::copy_if(naming_files(catalogs[i]), std::inserter(learnt, learnt.end()),
                         [&](const auto& file) { return !known.contains(file.first); });
  }
  if (!learnt.empty()) {
    for (auto& [oid, database] : state.databases) database.files.insert(learnt.begin(), learnt.end());
    return read(wal, end, state);
  }
  for (const Catalog& catalog : catalogs)
    state.databases.at(catalog.placement.database).tablespace = catalog.placement.tablespace_at(end);
  for (const Oid oid : dropped) state.databases.erase(oid);
}

void RenameWatch::load() try {
  const nlohmann::json json = nlohmann::json::from_cbor(read_file(path_));
  if (json.at(0).get<int>() != kRenamesVersion)
    throw Error(fmt::format("\"{}\" is of a newer walsift", path_), "Upgrade walsift.");
  State& state = state_.emplace(Lsn{json.at(1).get<std::uint64_t>()}, Lsn{json.at(2).get<std::uint64_t>()});
  for (const nlohmann::json& item : json.at(3)) {
    Database& database = state.databases[item.at(0).get<Oid>()] = {item.at(1).get<Oid>()};
    for (const nlohmann::json& file : item.at(2))
      database.files[{file.at(0).get<Oid>(), file.at(1).get<Oid>()}] = file.at(2).get<Oid>();
  }
  for (const nlohmann::json& item : json.at(4)) {
    state.renames[{item.at(0), item.at(1), item.at(2), item.at(3), item.at(4)}] =
        Lsn{item.at(5).get<std::uint64_t>()};
  }
} catch (const nlohmann::json::exception&) {
  throw Error(fmt::format("\"{}\" is damaged", path_),
              "Restore it. Or give the hashed and excluded columns also by the names that they have now, and "
              "delete it.");
}

void RenameWatch::save() const {
  using nlohmann::json;
  const State& state = state_.value();
  json databases = json::array(), renames = json::array();
  for (const auto& [oid, database] : state.databases) {
    json files = json::array();
    for (const auto& [file, catalog] : database.files)
      files.push_back({file.tablespace, file.number, catalog});
    databases.push_back({oid, database.tablespace, files});
  }
  for (const auto& [rename, commit] : state.renames)
    renames.push_back({rename.object, rename.kind, rename.part, rename.from, rename.to, commit.value});
  replace_file(path_,
               json::to_cbor({kRenamesVersion, state.since.value, state.restart.value, databases, renames}));
}

}  // namespace walsift
