#include "catalog/cluster/cluster_history.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/arena.h"
#include "catalog/cluster/copied_catalog.h"
#include "pg/record/database.h"
#include "pg/record/xlog.h"
#include "pg/types/encoding.h"

namespace walsift {
namespace {

using Origin = DatabaseLife::Origin;

// A template with no tables takes 5 MB.
constexpr std::size_t kLargestKeptCopy = 32 << 20;

// The large values that a file copy has from its template are found where the template's are.
DatabaseLocation location_of_copy(const DatabaseLife& copy, DatabaseLocation original) {
  DatabaseLocation location{copy.row.oid, copy.row.tablespace};
  if (copy.origin != Origin::kFileCopy) return location;
  const Oid tablespace = original.tablespace_at(copy.copy_start);
  location.moves.insert(original.moves.begin(), original.moves.lower_bound(copy.copy_start));
  if (tablespace != location.tablespace) location.moves[copy.copy_start] = {tablespace, location.tablespace};
  location.templates = std::move(original.templates);
  location.templates[copy.copy_start] = original.database;
  return location;
}

}  // namespace

struct ClusterHistory::KeptRecords : RecordChunk {
  Arena bytes;
  std::vector<RawRecord> list;
};

std::string DatabaseLife::label_at(Lsn lsn) const {
  return name_at(lsn).empty() ? std::to_string(raw(row.oid)) : name_at(lsn);
}

Doubt DatabaseLife::why_unknown(Lsn lsn) const {
  const std::string subject = fmt::format("the catalog of the database \"{}\" is not known", label_at(lsn));
  if (created == Lsn{})
    return {subject + ", as the source does not have it", "Use a base backup from while it existed."};
  return {fmt::format("{}, as it was copied at {} from a template that the source and the WAL do not show",
                      subject, created.text()),
          "Use a base backup from after that, or one from before it with all the WAL since."};
}

ClusterHistory::ClusterHistory(ClusterSource& source, const WalSource& wal, WalIndex& wal_index, Lsn start)
    : source_(source), wal_(wal) {
  for (const BackupDatabase& row : source.databases) {
    DatabaseLife& life = add(row, row.name());
    life.origin = Origin::kSource;
    life.name_in_source = row.name();
  }
  const Lsn floor = wal_index.floor(start);
  if (floor > source.latest) source.note_missing_wal();
  first_ = position_ = source.redo_before(std::max(std::min(start, source.earliest), floor), wal_index).lsn;
  try {
    read_on(std::max(start, source.latest), [] { return false; });
  } catch (const WalError& damage) {
    if (damage.lsn < start) throw;  // the pass over the range reports any later one
  }
}

void ClusterHistory::read_on(Lsn end, const std::function<bool()>& is_enough) {
  if (end <= position_ || is_enough()) return;
  ReadOptions read = wal_.read_options(position_, end,
                                       {Rmgr::kXlog, Rmgr::kTransaction, Rmgr::kStorage, Rmgr::kDatabase,
                                        Rmgr::kRelMap, Rmgr::kHeap2, Rmgr::kHeap});
  read.follows = [this](const TouchedFile& touched, Lsn) { return follows(touched.file); };
  RecordReader reader(wal_.archive, std::move(read), wal_.pool);
  Record record;
  while (const auto chunk = reader.next()) {
    wal_.visit_chunk(*chunk, record, [this](const Record& next) {
      take(next);
      return true;
    });
    if (is_enough()) return;
  }
}

DatabaseLife& ClusterHistory::add(const BackupDatabase& row, const std::string& name) {
  DatabaseLife& life = lives_.emplace_back(DatabaseLife{.row = row, .names = {{Lsn{}, name}}});
  alive_[row.oid] = &life;
  return life;
}

bool ClusterHistory::follows(const RelFile& file) const {
  return !alive_.contains(file.database) || std::ranges::any_of(copies_, [&](const auto& copy) {
    return copy.second.database == file.database;
  });
}

void ClusterHistory::take(const Record& record) {
  if (record.lsn() < position_) return;
  position_ = record.lsn() + 1;
  if (!record.blocks().empty()) {
    take_page_change(record);
  } else if (record.rmgr() == Rmgr::kDatabase) {
    take_database(record);
  } else if (record.rmgr() == Rmgr::kTransaction) {
    if (record.lsn() >= source_.latest) source_.take(record);
    take_end(record);
  } else if (record.rmgr() == Rmgr::kXlog && (xlog_op(record.info()) == XlogOp::kCheckpointShutdown ||
                                              xlog_op(record.info()) == XlogOp::kEndOfRecovery)) {
    copies_.clear();  // a crash writes no abort records
  }
  if (copies_.empty()) return;
  if (const auto copy = copies_.find(record.xid()); copy != copies_.end()) keep(record, copy->second);
}

void ClusterHistory::take_page_change(const Record& record) {
  const Oid database = record.blocks().front().file.database;
  if (database == Oid{}) {
    rows_.observe_shared(record);
  } else if (record.rmgr() != Rmgr::kXlog && !alive_.contains(database)) {
    events_.push_back({record.lsn(), &add({.oid = database}, "")});
  }
}

void ClusterHistory::take_database(const Record& record) {
  const DatabaseOp op = database_op(record);
  if (op != DatabaseOp::kCreateFileCopy && op != DatabaseOp::kCreateWalLog) return;
  const DatabaseCreate create = parse_database_create(record);
  if (create.source_database == create.database) {  // SET TABLESPACE
    last_catalog_change_[create.database] = record.lsn();
    return;
  }
  Copy copy{.database = create.database, .start = record.lsn()};
  if (op == DatabaseOp::kCreateFileCopy) {
    copy.source = create.source_database;
  } else {
    copy.kept = std::make_shared<KeptRecords>();
    copy.kept->file = wal_.segment_name(record.lsn());
  }
  copies_.try_emplace(record.xid(), std::move(copy));  // a file copy has a record for each tablespace
}

// They are needed twice as soon as the copy commits, for the catalog and for the pages.
void ClusterHistory::keep(const Record& record, Copy& copy) const {
  if (!copy.kept) return;
  const RawRecord original = record.raw();
  copy.kept->list.push_back({copy.kept->bytes.copy({original.data, original.size()}).data(), original.lsn});
  copy.kept->records = copy.kept->list;
  if (copy.kept->bytes.size() > std::min(kLargestKeptCopy, wal_.memory / 6)) copy.kept.reset();
}

void ClusterHistory::take_end(const Record& record) {
  const XactOp op = xact_op(record.info());
  if (!is_commit(op) && !is_abort(op)) return;
  const XactEnd end = parse_xact_end(record);
  if (!end.invalidations.empty()) last_catalog_change_[end.database] = record.lsn();
  const auto copy = copies_.extract(end.xid);
  for (const DatabaseRowChange& change : rows_.ended(end, is_commit(op)))
    take_row(change, copy ? &copy.mapped() : nullptr, record.lsn());
  if (copy) last_copy_ = std::move(copy.mapped());
}

void ClusterHistory::take_row(const DatabaseRowChange& change, const Copy* copy, Lsn commit) {
  const BackupDatabase row = decode_database(to_bytes(change.tuple), wal_.major().number);
  if (change.inserts) return take_creation(row, copy, commit);
  const auto known = alive_.find(row.oid);
  DatabaseLife& life = known != alive_.end() ? *known->second : add(row, "");
  // The source has told only a later name.
  if (life.names.size() == 1 && !change.from.empty())
    life.names.begin()->second = to_utf8(*find_encoding(row.info.encoding), change.from);
  if (change.to.empty()) {
    life.dropped = commit;
    if (commit < source_.latest && life.origin == Origin::kSource) life.origin = Origin::kUnknown;
    alive_.erase(row.oid);
  } else if (life.name_at(commit) != row.name()) {
    life.names[commit] = row.name();
  }
  events_.push_back({commit, &life});
}

// A backup may have only a part of the files that were copied while it ran.
void ClusterHistory::take_creation(const BackupDatabase& row, const Copy* copy, Lsn commit) {
  const auto known = alive_.find(row.oid);
  const bool is_in_source =
      known != alive_.end() && known->second->origin == Origin::kSource && commit < source_.latest;
  DatabaseLife& life = is_in_source ? *known->second : add(row, "");
  life.names = {{Lsn{}, row.name()}};
  if (is_in_source && commit < source_.earliest) return;
  if (copy != nullptr) {
    if (!is_in_source) {
      life.row.info.money = source_.money;
      life.row.info.roles = source_.roles;
    }
    life.origin = copy->source ? Origin::kFileCopy : Origin::kLoggedCopy;
    life.copy_start = copy->start;
    life.created = commit;
    if (const auto original = alive_.find(copy->source.value_or(Oid{})); original != alive_.end()) {
      life.copied_from = original->second;
      life.template_changed = last_catalog_change_[original->first];
    }
  }
  events_.push_back({commit, &life});
}

void ClusterHistory::for_each_copied_chunk(const DatabaseLife& database, const ChunkVisitor& visit) const {
  if (last_copy_.start == database.copy_start && last_copy_.kept) return visit(last_copy_.kept);
  RecordReader reader(
      wal_.archive,
      wal_.read_options(database.copy_start, database.created, {Rmgr::kXlog, Rmgr::kStorage, Rmgr::kRelMap}),
      wal_.pool);
  while (const auto chunk = reader.next()) visit(chunk);
}

std::vector<std::optional<RolledCatalog>> ClusterHistory::catalogs_at(
    std::span<const DatabaseLife* const> databases, Lsn lsn) {
  std::vector<std::optional<RolledCatalog>> catalogs(databases.size());
  std::vector<Snapshot> snapshots;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < databases.size(); ++i) {
    std::optional<Snapshot> first = first_version(*databases[i]);
    if (first && databases[i]->created >= lsn && databases[i]->created != Lsn{}) {
      catalogs[i] = RolledCatalog{std::move(first->catalog)};
    } else if (first) {
      snapshots.push_back(std::move(*first));
      places.push_back(i);
    }
  }
  std::vector<RolledCatalog> rolled = roll_catalogs(std::move(snapshots), wal_, lsn, source_.redo);
  for (std::size_t i = 0; i < places.size(); ++i) catalogs[places[i]] = std::move(rolled[i]);
  return catalogs;
}

std::optional<Snapshot> ClusterHistory::first_version(const DatabaseLife& database) {
  if (database.origin == Origin::kUnknown) return std::nullopt;
  if (database.origin == Origin::kSource) return source_.catalog_of(database.row);
  std::optional<Catalog> catalog =
      database.origin == Origin::kFileCopy
          ? template_catalog(database)
          : read_copied_catalog(database.row, wal_, source_,
                                [&](const ChunkVisitor& visit) { for_each_copied_chunk(database, visit); });
  if (!catalog) return std::nullopt;
  catalog->database = database.row.info;
  catalog->placement = location_of_copy(database, std::move(catalog->placement));
  return Snapshot{std::move(*catalog),
                  CatalogMoment::at(wal_.lineage.timeline_at(database.created), database.created + 1)};
}

// Many copies of one template cost no more WAL than rolling it once to the last of them.
std::optional<Catalog> ClusterHistory::template_catalog(const DatabaseLife& copy) {
  if (copy.copied_from == nullptr) return std::nullopt;
  if (!templates_.contains(copy.copied_from)) {
    std::optional<Snapshot> first = first_version(*copy.copied_from);
    if (!first) return std::nullopt;
    templates_.emplace(copy.copied_from, std::move(*first));
  }
  Snapshot& version = templates_.at(copy.copied_from);
  const CatalogMoment& moment = version.moment;
  if (moment.xids || moment.earliest < first_ || moment.latest > copy.copy_start ||
      copy.template_changed >= moment.earliest) {
    RolledCatalog rolled = roll_catalog(version, wal_, copy.copy_start);
    if (rolled.doubt) return std::nullopt;
    version.catalog = std::move(rolled.catalog);
  }
  version.moment = CatalogMoment::at(wal_.lineage.timeline_at(copy.copy_start), copy.copy_start);
  return version.catalog;
}

}  // namespace walsift
