#include "rows/extract/salvaged_catalog.h"

#include <fmt/core.h>

#include "base/cursor.h"
#include "catalog/table_builder.h"
#include "pg/types/encoding.h"
#include "redo/backup/relation_pages.h"

namespace walsift {
namespace {

constexpr At kRelnatts = At(116).from(18, 120);

// Only pg_class shows that a table's last columns are missing.
std::map<Oid, std::size_t> read_column_counts(const Catalog& catalog, PageSource& pages) {
  std::map<Oid, std::size_t> counts;
  for (const auto& [file, relation] : catalog.system_files) {
    if (relation != ClassRow::kOid) continue;
    const DatabaseLocation& place = catalog.placement;
    RelationPages(pages, locate_file(place.database, place.tablespace_at(pages.position()), file))
        .for_each_tuple([&](DiskTuple tuple) {
          const Bytes values = Tuple(tuple.logged()).values();
          counts[read_at<Oid>(values, 0, "oid")] = read_at<std::uint16_t>(
              values, static_cast<std::size_t>(kRelnatts.in(catalog.major)), "relnatts");
        });
  }
  return counts;
}

std::string relation_name(const Catalog& catalog, const ClassRow& relation) {
  const auto* const schema = catalog.find<NamespaceRow>(relation.schema);
  return to_utf8(*find_encoding(catalog.database.encoding),
                 schema != nullptr ? schema->name + "." + relation.name : relation.name);
}

}  // namespace

// A table that goes may take its partitions with it.
void drop_incomplete_tables(Catalog& catalog, PageSource& pages, Losses& losses) {
  const std::map<Oid, std::size_t> column_counts = read_column_counts(catalog, pages);
  std::vector<ClassRow> incomplete;
  do {
    for (const ClassRow& relation : std::exchange(incomplete, {})) catalog.apply({.before = relation});
    TableBuilder builder(catalog);
    for (const auto& [key, relation] : catalog.all<ClassRow>()) {
      if (!is_user_table(relation)) continue;
      const Oid oid = relation.oid;
      const auto damage = damage_from([&] {
        const std::size_t count = builder.table(oid)->table->slots.size();
        if (count != column_counts.at(oid))
          throw Error(fmt::format("the catalog lacks its column {}", count + 1));
      });
      if (!damage) continue;
      losses.add(fmt::format("all of {}: {}", relation_name(catalog, relation), damage->cause()));
      incomplete.push_back(relation);
    }
  } while (!incomplete.empty());
}

std::vector<std::string> describe_losses(const Losses& losses, const Catalog& catalog) {
  const DatabaseLocation& place = catalog.placement;
  return losses.lines([&](const RelFile& file) -> std::string {
    if (file.database != place.database || place.database == Oid{}) return {};
    const LocalFile local{file.tablespace == place.tablespace_at(kMaxLsn) ? Oid{} : file.tablespace,
                          file.number};
    const auto mapped = catalog.system_files.find(local);
    const ClassRow* const relation = mapped != catalog.system_files.end()
                                         ? catalog.find<ClassRow>(mapped->second)
                                         : catalog.relation_in(local);
    if (relation == nullptr) return {};
    const auto* const table = catalog.find<ClassRow>(catalog.table_of(relation->oid));
    if (table == nullptr || table == relation) return relation_name(catalog, *relation);
    return "the large values of " + relation_name(catalog, *table);
  });
}

}  // namespace walsift
