// How RelationNames gets its names: from one database's catalog, or from those of a whole cluster.

#include <algorithm>
#include <set>

#include "base/terminal.h"
#include "inspect/common/relation_names.h"
#include "rows/cluster/chosen_cluster.h"

namespace walsift {

class RelationNames::Reading {
 public:
  Reading(RelationNames& names, Sources& sources, const SourceOptions& source, const WalSource& wal,
          Lsn start, Lsn end, const HistoryVisitor& visit)
      : names_(names),
        sources_(sources),
        options_(source),
        wal_(wal),
        start_(start),
        end_(end),
        visit_(visit) {
    names_.landmarks_ = sources_.landmarks(true);
  }

  // False if its name passes to another database within the range, so that both must be read.
  bool read_one_database(const DatabaseChoice& choice) {
    std::vector<std::optional<RolledCatalog>> catalogs;
    const Catalog& catalog = catalogs.emplace_back(sources_.catalog_at(start_))->catalog;
    const std::vector<CatalogHistory> histories = read_histories(catalogs, start_, std::nullopt);
    const auto passes_name = [&](const DatabaseWatch::Event& event) {
      return event.kind == DatabaseWatch::Event::Kind::kReplaced &&
             event.lsn >= std::max(start_, catalogs.front()->named_at);
    };
    if (choice.only_name() && options_.snapshot_path.empty() &&
        std::ranges::any_of(histories.front().database_events, passes_name))
      return false;
    DatabaseLife life;
    life.row.oid = catalog.placement.database;
    life.names[Lsn{}] = life.name_in_source = catalog.database.name;
    name_files({&life}, catalogs, histories);
    keep(life);
    return true;
  }

  // The first pass also shows which databases are made, or get a chosen name, within the range. Those share a
  // second one.
  void read_cluster(const DatabaseChoice& choice) {
    const std::unique_ptr<ClusterSource> source = open_cluster(sources_, options_, wal_index_, start_);
    ClusterHistory cluster(*source, wal_, wal_index_, start_);
    const auto choose = [&](const auto& is_wanted) {
      std::vector<const DatabaseLife*> chosen;
      for (const DatabaseLife& life : cluster.databases()) {
        if (life.dropped >= start_ && !found_.contains(&life) && is_wanted(life)) chosen.push_back(&life);
      }
      return chosen;
    };
    const auto first = choose([&](const DatabaseLife& life) {
      return life.created < start_ && life.origin != DatabaseLife::Origin::kUnknown &&
             is_chosen(life, choice, start_);
    });
    read_databases(first, cluster.catalogs_at(first, start_), start_,
                   PassGuest{[&](const RelFile& file) { return cluster.follows(file); },
                             [&](const Record& record) { cluster.take(record); }});
    const auto later = choose([&](const DatabaseLife& life) {
      return life.created < end_ &&
             std::ranges::any_of(
                 life.names,
                 [&](const auto& name) { return is_chosen(life, choice, std::max(name.first, start_)); });
    });
    Lsn from = kMaxLsn;
    for (const DatabaseLife* life : later) from = std::min(from, std::max(life->created, start_));
    if (!later.empty()) read_databases(later, cluster.catalogs_at(later, start_), from, std::nullopt);

    for (const DatabaseLife& life : cluster.databases()) keep(life);
    names_.unmatched_databases_ = walsift::unmatched_databases(cluster, choice);
    if (names_.unmatched_databases_.size() == choice.patterns().size())
      throw UsageError(names_.unmatched_databases_.front());
    decide_what_is_shown(choice);
  }

  // Until then, a reading with another backup can take its place.
  bool has_found_any() const { return !found_.empty(); }

 private:
  using Catalogs = std::vector<std::optional<RolledCatalog>>;

  void read_databases(const std::vector<const DatabaseLife*>& lives, Catalogs catalogs, Lsn from,
                      std::optional<PassGuest> guest) {
    name_files(lives, catalogs, read_histories(catalogs, from, std::move(guest)));
  }

  // One for each catalog that is known.
  std::vector<CatalogHistory> read_histories(Catalogs& catalogs, Lsn from, std::optional<PassGuest> guest) {
    std::vector<HistoryRequest> requests;
    for (std::optional<RolledCatalog>& rolled : catalogs) {
      if (rolled)
        requests.push_back({&rolled->catalog, [from](FullXid, Lsn commit) { return commit >= from; }});
    }
    return read_catalog_histories(wal_, wal_index_, requests,
                                  {wal_index_.before(from), end_, near_xid_, std::move(guest)});
  }

  void name_files(const std::vector<const DatabaseLife*>& lives, const Catalogs& catalogs,
                  const std::vector<CatalogHistory>& histories) {
    auto history = histories.begin();
    for (std::size_t i = 0; i < lives.size(); ++i) {
      Database& database = *(found_[lives[i]] = std::make_unique<Database>());
      if (const std::optional<RolledCatalog>& rolled = catalogs[i]) {
        const Lsn start = std::max(start_, lives[i]->created);
        database.files.emplace(rolled->catalog, *history, start);
        database.doubt = rolled->doubt;
        if (visit_) visit_(rolled->catalog, *history, start);
        ++history;
      } else if (lives[i]->name_in_source.empty() || lives[i]->row.takes_connections) {
        database.doubt = lives[i]->why_unknown(start_);
      }
    }
  }

  void keep(const DatabaseLife& life) {
    std::unique_ptr<Database> database = std::move(found_[&life]);
    if (!database) database = std::make_unique<Database>();
    database->life = life;
    database->life.copied_from = nullptr;
    names_.databases_.push_back(std::move(database));
  }

  void decide_what_is_shown(const DatabaseChoice& choice) {
    const auto has_tables = [](const auto& each) { return each->files && each->files->has_user_tables(); };
    names_.spans_databases_ =
        !choice.is_default() || std::ranges::count_if(names_.databases_, has_tables) != 1;
    for (const auto& each : names_.databases_) {
      each->is_shown = names_.spans_databases_ || !has_tables(each);
      // The source's only database with tables is found without its name, but not a later one.
      if (has_tables(each) && each->life.name_in_source.empty()) names_.spans_databases_ = true;
    }
  }

  RelationNames& names_;
  Sources& sources_;
  const SourceOptions& options_;
  const WalSource& wal_;
  Lsn start_, end_;
  const HistoryVisitor& visit_;
  FullXid near_xid_ = sources_.near_xid();
  WalIndex wal_index_{wal_, near_xid_};
  std::map<const DatabaseLife*, std::unique_ptr<Database>> found_;
};

RelationNames::RelationNames(const SourceOptions& source, const DatabaseChoice& databases,
                             const WalSource& wal, Lsn start, Lsn end, const HistoryVisitor& visit) {
  Sources sources(source, wal, {.lsn = start});
  for (bool is_read = false; !is_read;) {
    Reading reading(*this, sources, source, wal, start, end, visit);
    try {
      if (databases.spans_databases() || !reading.read_one_database(databases))
        reading.read_cluster(databases);
      is_read = true;
    } catch (const Error& fault) {
      if (reading.has_found_any() || !sources.pass_over_backup(fault)) throw;
    }
  }
  std::ranges::sort(databases_, {},
                    [](const auto& each) { return std::pair(each->life.row.oid, each->life.dropped); });
  for (const auto& database : databases_) {
    if (!database->files) continue;
    for (const FileName* file : database->files->all()) {
      const std::string relation = file->name.qualified();
      names_[file] = {.relation = relation,
                      .table = file->table_name.qualified(),
                      .printable = printable(relation),
                      .file = file};
    }
  }
}

}  // namespace walsift
