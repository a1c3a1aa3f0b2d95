#include "catalog/source/backup_catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/cursor.h"
#include "base/option_names.h"
#include "catalog/decode_row.h"
#include "catalog/source/monetary.h"
#include "catalog/table_builder.h"
#include "pg/record/relmap.h"
#include "pg/types/array.h"
#include "pg/version/file_layout.h"
#include "redo/backup/relation_pages.h"
#include "storage/backup/configuration.h"
#include "storage/io/patience.h"

namespace walsift {
namespace {

constexpr Oid kDatabaseCatalog{1262};
constexpr Oid kRoleCatalog{1260};
constexpr Oid kRoleSettingCatalog{2964};
constexpr Oid kGlobalTablespace{1664};
constexpr std::size_t kSnapshotMemory = std::size_t{256} << 20;

using RowSource = std::function<void(LocalFile, const TupleVisitor&)>;

// Until a catalog is rewritten, its file has the number of its oid. Some catalogs hold no definition, and can
// be large or busy: pg_shdepend, pg_largeobject and its metadata, and the statistics with their TOAST tables.
bool is_first_catalog_file(const RelFile& file) {
  constexpr std::array<std::uint32_t, 7> kBulky = {1214, 2613, 2995, 2619, 2840, 3429, 3430};
  return is_built_in(file.number) && std::ranges::find(kBulky, raw(file.number)) == kBulky.end();
}

LocalFile mapped_file(Bytes relation_map, Oid relation) {
  for (const RelMapping mapping : parse_relation_map(relation_map)) {
    if (mapping.relation == relation) return {.number = mapping.file_number};
  }
  throw Error(fmt::format("the backup's pg_filenode.map lacks relation {}", raw(relation)),
              "Use a sound copy of the backup.");
}

LocalFile catalog_file(const Catalog& catalog, Bytes relation_map, Oid relation) {
  const auto* const known = catalog.find<ClassRow>(relation);
  return known != nullptr && known->file_number != Oid{} ? known->file()
                                                         : mapped_file(relation_map, relation);
}

RowSource rows_in(PageSource& pages, Oid database, Oid tablespace) {
  return [&pages, database, tablespace](LocalFile file, const TupleVisitor& visit) {
    const RelationPages relation(pages, locate_file(database, tablespace, file));
    relation.require_whole(fmt::format("the catalog in file {}", raw(file.number)));
    relation.for_each_tuple(visit);
  };
}

void for_each_shared_row(PageSource& pages, Oid relation, const TupleVisitor& visit) {
  const LocalFile file = mapped_file(to_bytes(pages.relation_map(kGlobalTablespace, Oid{})), relation);
  rows_in(pages, Oid{}, kGlobalTablespace)(file, visit);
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

MoneyFormat money_format_in(Oid database, MonetarySettings settings,
                            const std::vector<std::string>& rows) try {
  for (const std::string& row : rows) add_monetary_overrides(to_bytes(row), database, settings);
  return money_format_from(settings, money_format_of);
} catch (const Error&) {
  return {};
}

// What is damaged or not understood here costs only the money values, which are then declared unknown.
void read_money_formats(PageSource& pages, std::vector<BackupDatabase>& databases) try {
  const MonetarySettings server{.server = configured_value(pages.backup().files(), "lc_monetary", "C")};
  std::vector<std::string> overrides;
  for_each_shared_row(pages, kRoleSettingCatalog,
                      [&](DiskTuple tuple) { overrides.emplace_back(as_text(tuple.logged())); });
  for (BackupDatabase& database : databases)
    database.info.money = money_format_in(database.oid, server, overrides);
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  for (BackupDatabase& database : databases) database.info.money = {};
}

// pg_authid: | oid | rolname | ... |. Damage here costs only the values that name roles.
std::map<Oid, std::string> read_roles(PageSource& pages) try {
  std::map<Oid, std::string> roles;
  for_each_shared_row(pages, kRoleCatalog, [&](DiskTuple tuple) {
    ByteCursor in(Tuple(tuple.logged()).values());
    std::string& name = roles[in.read<Oid>("oid")];
    const std::string_view padded = as_text(in.take(64, "rolname"));
    name = padded.substr(0, padded.find('\0'));
  });
  return roles;
} catch (const Interruption&) {
  throw;
} catch (const Error&) {
  return {};
}

// As in a snapshot from a server, the columns of indexes, sequences and temporary tables are left out.
bool is_worth_keeping(const Catalog& catalog, const CatalogRow& row) {
  const auto* const attribute = std::get_if<AttributeRow>(&row);
  if (attribute == nullptr) return true;
  const auto* const relation = catalog.find<ClassRow>(attribute->relation);
  return relation != nullptr && std::string_view("rpmcvf").find(relation->kind) != std::string_view::npos;
}

void read_rows(Catalog& catalog, Bytes relation_map, Oid relation, const RowSource& for_each_row) {
  for_each_row(catalog_file(catalog, relation_map, relation), [&](DiskTuple tuple) {
    CatalogRow row = decode_catalog_row(relation, tuple.logged(), catalog.major);
    std::visit([&](RowOrigin& origin) { origin.xmin = tuple.xmin(); }, row);
    if (is_worth_keeping(catalog, row)) catalog.put(std::move(row));
  });
}

bool has_user_tables(PageSource& pages, const BackupDatabase& database) {
  const std::string relation_map = pages.relation_map(database.tablespace, database.oid);
  bool found = false;
  rows_in(pages, database.oid,
          database.tablespace)(mapped_file(to_bytes(relation_map), ClassRow::kOid), [&](DiskTuple tuple) {
    found = found || is_user_table(std::get<ClassRow>(
                         decode_catalog_row(ClassRow::kOid, tuple.logged(), pages.backup().major().number)));
  });
  return found;
}

BackupDatabase find_only_database(PageSource& pages, const std::vector<BackupDatabase>& databases) {
  std::vector<std::string> names;
  BackupDatabase chosen;
  for (const BackupDatabase& database : databases) {
    if (!database.takes_connections || !has_user_tables(pages, database)) continue;
    names.push_back(database.name());
    chosen = database;
  }
  if (names.size() == 1) return chosen;
  if (names.empty())
    throw UsageError("no database in the backup has tables yet", worded("Choose one with <dbname>."));
  throw UsageError(fmt::format("the backup has tables in several databases: {}", fmt::join(names, ", ")),
                   worded("Choose one with <dbname>."));
}

}  // namespace

std::string BackupDatabase::name() const { return to_utf8(*find_encoding(info.encoding), info.name); }

std::shared_ptr<PageSource> open_backup(std::shared_ptr<const Backup> files, const Archive* archive,
                                        ThreadPool& pool, std::size_t memory, BackupUse use) {
  return std::make_shared<PageSource>(std::move(files), archive, pool, memory, is_first_catalog_file, use);
}

// Up to 14 datcollate is a name; from 15 on it is the first text, after a locale
// provider.
BackupDatabase decode_database(Bytes tuple, int major) {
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
  const bool has_provider = file_layout(*find_major(major)).database_has_locale_provider;
  BackupDatabase row{.oid = from(0).read<Oid>("oid"),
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

std::vector<BackupDatabase> read_databases(PageSource& pages) {
  std::vector<BackupDatabase> databases;
  for_each_shared_row(pages, kDatabaseCatalog, [&](DiskTuple tuple) {
    databases.push_back(decode_database(tuple.logged(), pages.backup().major().number));
  });
  read_money_formats(pages, databases);
  const std::map<Oid, std::string> roles = read_roles(pages);
  for (BackupDatabase& database : databases) database.info.roles = roles;
  return databases;
}

BackupDatabase find_database(PageSource& pages, const std::vector<BackupDatabase>& databases,
                             const std::string& name, Oid oid) {
  if (name.empty() && oid == Oid{}) return find_only_database(pages, databases);
  std::vector<std::string> names;
  for (const BackupDatabase& database : databases) {
    if (name.empty() ? database.oid == oid : database.name() == name) return database;
    names.push_back(database.name());
  }
  throw UsageError(fmt::format("the backup has no database {}",
                               name.empty() ? fmt::format("with the oid {}", raw(oid)) : '"' + name + '"'),
                   fmt::format("It has {}.", fmt::join(names, ", ")));
}

void read_catalog_rows(Catalog& catalog, Bytes relation_map, const RowSource& for_each_row) {
  for (const RelMapping mapping : parse_relation_map(relation_map))
    catalog.system_files[{.number = mapping.file_number}] = mapping.relation;
  // pg_class is the first, and names the files of the others.
  for_each_catalog([&]<class Row>(const Row&) {
    if (catalog.needs<Row>()) read_rows(catalog, relation_map, Row::kOid, for_each_row);
  });
}

Snapshot read_catalog(PageSource& pages, const BackupDatabase& database) {
  Snapshot snapshot{.moment = CatalogMoment::at(pages.timeline(), pages.position())};
  Catalog& catalog = snapshot.catalog;
  catalog.system_id = pages.backup().control().system_id;
  catalog.major = pages.backup().major().number;
  catalog.database = database.info;
  catalog.placement = {database.oid, database.tablespace};
  const std::string relation_map = pages.relation_map(database.tablespace, database.oid);
  const RowSource rows = rows_in(pages, database.oid, database.tablespace);
  // Catalogs that were rewritten share their pass over the WAL, as soon as their files are known.
  const auto follow_known_files = [&] {
    std::vector<RelFile> files;
    for_each_catalog([&]<class Row>(const Row&) {
      if (std::is_base_of_v<OptionalRow, Row>) return;
      if (Row::kOid != ClassRow::kOid && catalog.find<ClassRow>(Row::kOid) == nullptr) return;
      files.push_back(locate_file(database.oid, database.tablespace,
                                  catalog_file(catalog, to_bytes(relation_map), Row::kOid)));
    });
    pages.follow(files);
  };
  read_catalog_rows(catalog, to_bytes(relation_map), [&](LocalFile file, const TupleVisitor& visit) {
    follow_known_files();
    rows(file, visit);
  });
  return snapshot;
}

RelFile locate_catalog(const PageSource& pages, const Catalog& catalog, const ClassRow& relation) {
  const bool is_shared = relation.tablespace == kGlobalTablespace;
  const Oid database = is_shared ? Oid{} : catalog.placement.database;
  const Oid tablespace = is_shared ? kGlobalTablespace : catalog.placement.tablespace;
  if (relation.file_number != Oid{}) return locate_file(database, tablespace, relation.file());
  return locate_file(database, tablespace,
                     mapped_file(to_bytes(pages.relation_map(tablespace, database)), relation.oid));
}

Snapshot snapshot_from_backup(std::shared_ptr<const Backup> files, const std::string& database,
                              const Archive* archive, ThreadPool& pool) {
  const std::shared_ptr<PageSource> pages = open_backup(std::move(files), archive, pool, kSnapshotMemory);
  return read_catalog(*pages, find_database(*pages, read_databases(*pages), database));
}

}  // namespace walsift
