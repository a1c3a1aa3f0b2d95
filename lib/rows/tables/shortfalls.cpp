#include "rows/tables/shortfalls.h"

#include <fmt/format.h>

#include <algorithm>

#include "rows/tables/succession.h"

namespace walsift {

std::string where_rows_are(const Table& table) {
  const std::string name = table.qualified_name();
  switch (table.elsewhere) {
    case Table::Elsewhere::kCitus:
      return name + " is a Citus table: its rows are in its shards, and not in this table";
    case Table::Elsewhere::kUnknownMethod:
      return name +
             " has an access method that the snapshot or the saved state is too old to describe: its rows "
             "are not read";
    default: return name + " is not a heap table: the rows of its access method cannot be read";
  }
}

// A pattern may well sweep up a scratch table. But one that the user named is missed, and so is a partition.
void Shortfalls::check(const TableTransition& transition) {
  const KnownTable& known = transition.after;
  const Oid oid = (known.table ? known.table : transition.before.table)->oid;
  if (const auto found = summary_.unshown.find(oid); found != summary_.unshown.end()) found->second = false;
  if (known.table && selection_.excluder) {
    for (std::string& remark : selection_.excluder->remarks(*known.table)) summary_.warn(std::move(remark));
  }
  if (!known.selected) return;
  const Table& table = *known.table;
  if (table.logged) return check_columns(table);
  if (table.elsewhere != Table::Elsewhere::kNo) return summary_.declare_unshown(oid, where_rows_are(table));
  const std::string warning =
      fmt::format("{} is unlogged: WAL holds none of its rows", table.qualified_name());
  if (table.parent || (selection_.selector && selection_.selector->is_named(table))) {
    summary_.declare_unshown(oid, warning);
  } else {
    summary_.warn(warning);
  }
}

void Shortfalls::check_columns(const Table& table) {
  const Selector* const selector = selection_.selector.get();
  if (!table.virtual_columns.empty() && (selector == nullptr || !selector->lists_columns(table))) {
    summary_.warn(fmt::format("{} comes without its virtual generated column{} {}, which no row stores",
                              table.root().qualified_name(), table.virtual_columns.size() > 1 ? "s" : "",
                              fmt::join(table.virtual_columns, ", ")));
  }
  if (selector == nullptr) return;
  for (std::string& remark : selector->remarks(table)) summary_.warn(std::move(remark));
}

void Shortfalls::check_others(const Schema& schema) {
  for (const Oid oid : std::exchange(others_, {})) summary_.unshown[oid] = false;
  if (selection_.admits) return;
  const Catalog& catalog = schema.catalog();
  check_citus(catalog);
  const auto encoding = find_encoding(catalog.database.encoding);
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    const auto* const space =
        is_view_or_foreign(relation) ? catalog.find<NamespaceRow>(relation.schema) : nullptr;
    if (space == nullptr) continue;
    const std::string schema_name = to_utf8(*encoding, space->name), name = to_utf8(*encoding, relation.name);
    if (!is_asked_for(schema, relation, schema_name, name)) continue;
    others_.push_back(relation.oid);
    summary_.declare_unshown(relation.oid,
                             fmt::format("{}.{} is a {}: WAL holds none of its rows", schema_name, name,
                                         relation.kind == 'v' ? "view" : "foreign table"));
  }
}

// Without pg_trigger nothing tells a distributed table from an idle one.
void Shortfalls::check_citus(const Catalog& catalog) {
  if (catalog.has_later_rows()) return;
  for (const auto& [key, relation] : catalog.all<ClassRow>()) {
    if (relation.name != "pg_dist_partition" || !is_built_in(relation.schema)) continue;
    others_.push_back(relation.oid);
    summary_.declare_unshown(
        relation.oid,
        "the database has Citus, and the snapshot or the saved state is too old to tell which "
        "tables are distributed: their rows are missing");
  }
}

// A view that stands in for a renamed table is not missed while the entry follows that table.
bool Shortfalls::is_asked_for(const Schema& schema, const ClassRow& relation, std::string_view schema_name,
                              std::string_view name) const {
  const Selector* const selector = selection_.selector.get();
  for (const auto& [key, link] : schema.catalog().parts<InheritsRow>(relation.oid)) {
    const KnownTable* const parent = schema.find(link.parent);
    if (parent == nullptr || !parent->selected) continue;
    if (relation.is_partition) return true;
    if (selector != nullptr && selector->is_named(*parent->table) &&
        selector->covers_children(*parent->table))
      return true;
  }
  if (selector == nullptr) return false;
  return std::ranges::any_of(selector->entries_naming(schema_name, name), [&](const std::string& entry) {
    return std::ranges::none_of(schema.bindings(), [&](const auto& table) {
      return table.first != kLegacies && std::ranges::count(table.second, entry, &Binding::entry) > 0;
    });
  });
}

}  // namespace walsift
