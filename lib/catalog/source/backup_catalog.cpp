#include "catalog/source/backup_catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/cursor.h"
#include "catalog/decode_row.h"
#include "catalog/source/monetary.h"
#include "catalog/table_builder.h"
#include "pg/record/relmap.h"
#include "pg/types/array.h"
#include "storage/backup/configuration.h"

namespace walsift {
namespace {

constexpr Oid kDatabaseCatalog{1262};
constexpr Oid kRoleSettingCatalog{2964};
constexpr Oid kGlobalTablespace{1664};
constexpr std::size_t kSnapshotMemory = std::size_t{256} << 20;

struct DatabaseRow {
  Oid oid{};
  Oid tablespace{};
  bool takes_connections = false;
  DatabaseInfo info;

  std::string name() const { return to_utf8(*find_encoding(info.encoding), info.name); }
};

// A row of pg_database. Up to 14 datcollate is a name; from 15 on it is the first text, after a locale
// provider.
DatabaseRow decode_database(Bytes tuple, int major) {
  const Bytes values = Tuple(tuple).values();
  const auto from = [values](std::size_t offset) {
    ByteCursor in(values);
    in.skip(offset, "pg_database");
    return in;
  };
  const auto name_at = [&](std::size_t offset) {
    const std::string_view padded = as_text(from(offset).take(64, "name"));
    return std::string(padded.substr(0, padded.find('\0')));
  };
  const bool has_provider = major >= 15;
  DatabaseRow row{.oid = from(0).read<Oid>("oid"),
                  .tablespace = from(has_provider ? 92 : 224).read<Oid>("dattablespace"),
                  .takes_connections = from(has_provider ? 78 : 205).read<char>("datallowconn") != 0,
                  .info = {name_at(4), from(72).read<std::int32_t>("encoding")}};
  const char provider = has_provider ? from(76).read<char>("datlocprovider") : 'c';
  Arena scratch;
  std::string& collation = row.info.collation;
  collation = has_provider ? as_text(varlena_payload(ValueWalker(from(96).rest()).next({-1, 4}), scratch))
                           : name_at(76);
  if (provider == 'i') collation = "ICU";
  if (provider == 'b' || collation == "POSIX") collation = "C";
  return row;
}

LocalFile mapped_file(const DatabaseState& state, Oid relation) {
  for (const RelMapping mapping : parse_relation_map(to_bytes(state.relation_map()))) {
    if (mapping.relation == relation) return {.number = mapping.file_number};
  }
  throw Error(fmt::format("the backup's pg_filenode.map lacks relation {}", raw(relation)),
              "Use a sound copy of the backup.");
}

// pg_db_role_setting: | setdatabase | setrole | setconfig, an array of "name=value" |
void add_monetary_overrides(Bytes tuple, Oid database, MonetarySettings& settings) {
  ByteCursor in(Tuple(tuple).values());
  const Oid target = in.read<Oid>("setdatabase");
  const Oid role = in.read<Oid>("setrole");
  if (target != Oid{} && target != database) return;
  const Bytes stored = ValueWalker(in.rest()).next({-1, 4});
  if (is_toast_pointer(stored)) throw Error("a role's or a database's settings are stored out of line");
  Arena scratch;
  ArrayReader array(Storage{-1, 4}, varlena_payload(stored, scratch));
  for (std::size_t i = 0; i < array.size(); ++i) {
    std::string_view setting = as_text(array.next().bytes);
    if (consume(setting, "lc_monetary="))
      settings.overrides.push_back({target != Oid{}, role, std::string(setting)});
  }
}

// What cannot be read here costs only the money values, which are then declared unknown.
MoneyFormat read_money_format(const BaseBackup& backup, DatabaseState& shared, Oid database) try {
  MonetarySettings settings{.server = configured_value(backup.files(), "lc_monetary", "C")};
  shared.for_each_row(mapped_file(shared, kRoleSettingCatalog), [&](Tid, DiskTuple tuple) {
    add_monetary_overrides(tuple.logged(), database, settings);
  });
  return money_format_from(settings, money_format_of);
} catch (const Error&) {
  return {};
}

std::vector<DatabaseRow> read_databases(const BaseBackup& backup) {
  DatabaseState shared(backup, Oid{}, kGlobalTablespace);
  std::vector<DatabaseRow> databases;
  shared.for_each_row(mapped_file(shared, kDatabaseCatalog), [&](Tid, DiskTuple tuple) {
    databases.push_back(decode_database(tuple.logged(), backup.major().number));
  });
  for (DatabaseRow& row : databases) row.info.money = read_money_format(backup, shared, row.oid);
  return databases;
}

// As in a snapshot from a server, the columns of indexes, sequences and temporary tables are left out.
bool is_worth_keeping(const Catalog& catalog, const CatalogRow& row) {
  const auto* const attribute = std::get_if<AttributeRow>(&row);
  if (attribute == nullptr) return true;
  const auto* const relation = catalog.find<ClassRow>(attribute->relation);
  return relation != nullptr && std::string_view("rpmcvf").find(relation->kind) != std::string_view::npos;
}

void read_rows(DatabaseState& state, Oid relation, Catalog& catalog) {
  const auto* const known = catalog.find<ClassRow>(relation);
  const LocalFile file =
      known != nullptr && known->file_number != Oid{} ? known->file() : mapped_file(state, relation);
  state.for_each_row(file, [&](Tid, DiskTuple tuple) {
    CatalogRow row = decode_catalog_row(relation, tuple.logged(), catalog.major);
    std::visit([&](RowOrigin& origin) { origin.xmin = tuple.xmin(); }, row);
    if (is_worth_keeping(catalog, row)) catalog.put(std::move(row));
  });
}

BackupDatabase open(const BaseBackup& backup, const DatabaseRow& row) {
  return {row.info, std::make_unique<DatabaseState>(backup, row.oid, row.tablespace)};
}

bool has_user_tables(const BaseBackup& backup, DatabaseState& state) {
  Catalog catalog;
  catalog.major = backup.major().number;
  read_rows(state, ClassRow::kOid, catalog);
  return std::ranges::any_of(catalog.all<ClassRow>(),
                             [](const auto& entry) { return is_user_table(entry.second); });
}

BackupDatabase open_only_database(const BaseBackup& backup, const std::vector<DatabaseRow>& databases) {
  std::vector<std::string> names;
  BackupDatabase chosen;
  for (const DatabaseRow& row : databases) {
    if (!row.takes_connections) continue;
    BackupDatabase database = open(backup, row);
    if (!has_user_tables(backup, *database.state)) continue;
    names.push_back(row.name());
    chosen = std::move(database);
  }
  if (names.size() == 1) return chosen;
  if (names.empty())
    throw UsageError("no database in the backup has tables yet", "Choose one with --dbname.");
  throw UsageError(fmt::format("the backup has tables in several databases: {}", fmt::join(names, ", ")),
                   "Choose one with --dbname.");
}

}  // namespace

BackupDatabase open_database(const BaseBackup& backup, const std::string& name, Oid oid) {
  const std::vector<DatabaseRow> databases = read_databases(backup);
  if (name.empty() && oid == Oid{}) return open_only_database(backup, databases);
  std::vector<std::string> names;
  for (const DatabaseRow& row : databases) {
    if (name.empty() ? row.oid == oid : row.name() == name) return open(backup, row);
    names.push_back(row.name());
  }
  throw UsageError(fmt::format("the backup has no database {}",
                               name.empty() ? fmt::format("with the oid {}", raw(oid)) : '"' + name + '"'),
                   fmt::format("It has {}.", fmt::join(names, ", ")));
}

Snapshot read_catalog(const BaseBackup& backup, const BackupDatabase& database, Timeline timeline) {
  DatabaseState& state = *database.state;
  Snapshot snapshot{.moment = CatalogMoment::at(timeline, state.position())};
  Catalog& catalog = snapshot.catalog;
  catalog.system_id = backup.control().system_id;
  catalog.major = backup.major().number;
  catalog.database = database.info;
  catalog.placement = state.placement();
  for (const RelMapping mapping : parse_relation_map(to_bytes(state.relation_map()))) {
    catalog.system_files[{.number = mapping.file_number}] = mapping.relation;
  }
  for_each_catalog(
      [&]<class Row>(const Row&) { read_rows(state, Row::kOid, catalog); });  // pg_class is the first
  return snapshot;
}

Snapshot snapshot_from_backup(std::shared_ptr<const Backup> files, const std::string& database,
                              const Archive* archive, ThreadPool& pool) {
  const BaseBackup backup(std::move(files), archive, pool, kSnapshotMemory);
  return read_catalog(backup, open_database(backup, database), backup.timeline());
}

}  // namespace walsift
