#include "catalog/definition/objects.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/definition/sql_pieces.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

struct NamedKind {
  Oid catalog;
  std::string_view table, name, schema, noun;
};

constexpr NamedKind kNamedKinds[] = {
    {catalog_oid::kType, "pg_type", "typname", "typnamespace", "type"},
    {catalog_oid::kFunction, "pg_proc", "proname", "pronamespace", "function"},
    {catalog_oid::kRelation, "pg_class", "relname", "relnamespace", "relation"},
    {catalog_oid::kRole, "pg_authid", "rolname", "", "role"},
    {catalog_oid::kAccessMethod, "pg_am", "amname", "", "access method"},
    {catalog_oid::kSchema, "pg_namespace", "nspname", "", "schema"},
    {catalog_oid::kOperatorClass, "pg_opclass", "opcname", "opcnamespace", "operator class"},
    {catalog_oid::kOperator, "pg_operator", "oprname", "oprnamespace", "operator"},
    {catalog_oid::kExtension, "pg_extension", "extname", "", "extension"},
    {catalog_oid::kStatistics, "pg_statistic_ext", "stxname", "stxnamespace", "statistics object"},
    {catalog_oid::kCollation, "pg_collation", "collname", "collnamespace", "collation"},
    {catalog_oid::kDictionary, "pg_ts_dict", "dictname", "dictnamespace", "text search dictionary"},
    {catalog_oid::kSearchConfiguration, "pg_ts_config", "cfgname", "cfgnamespace",
     "text search configuration"}};

const NamedKind* named_kind(Oid catalog) {
  const auto* const found = std::ranges::find(kNamedKinds, catalog, &NamedKind::catalog);
  return found == std::end(kNamedKinds) ? nullptr : found;
}

bool is_being_detached(const SystemRow& link) {
  return link.has("inhdetachpending") && link.flag("inhdetachpending");
}

}  // namespace

ObjectName stored_name(SystemCatalogs& catalogs, ObjectAddress object) {
  const NamedKind* const kind = named_kind(object.catalog);
  if (kind == nullptr) return {.name = std::to_string(raw(object.oid))};
  const SystemRow& row = catalogs.get(kind->table, object.oid);
  if (kind->schema.empty()) return {.name = row.text(kind->name)};
  return {catalogs.get("pg_namespace", row.oid(kind->schema)).text("nspname"), row.text(kind->name)};
}

std::string object_label(SystemCatalogs& catalogs, ObjectAddress object) {
  if (object.catalog == catalog_oid::kCast) {
    const Oid source = catalogs.get("pg_cast", object.oid).oid("castsource");
    return "a cast from " + object_label(catalogs, {catalog_oid::kType, source});
  }
  const NamedKind* const kind = named_kind(object.catalog);
  if (kind == nullptr)
    return fmt::format("the object {} of catalog {}", raw(object.oid), raw(object.catalog));
  const ObjectName name = stored_name(catalogs, object);
  return fmt::format("the {} {}", kind->noun,
                     name.schema.empty() ? quoted_name(name.name) : name_label(name));
}

std::optional<ObjectAddress> owner_of(SystemCatalogs& catalogs, ObjectAddress object, char dependency) {
  for (const SystemRow& row : catalogs.where("pg_depend", "objid", object.oid)) {
    if (row.oid("classid") == object.catalog && row.letter("deptype") == dependency &&
        row.number("objsubid") == 0)
      return ObjectAddress{row.oid("refclassid"), row.oid("refobjid")};
  }
  return std::nullopt;
}

const SystemRow* find_comment(SystemCatalogs& catalogs, ObjectAddress object, std::int16_t column) {
  for (const SystemRow& row : catalogs.where("pg_description", "objoid", object.oid)) {
    if (row.oid("classoid") == object.catalog && row.number("objsubid") == column) return &row;
  }
  return nullptr;
}

std::vector<SystemRow> columns_of(SystemCatalogs& catalogs, Oid relation) {
  std::vector<SystemRow> columns = catalogs.where("pg_attribute", "attrelid", relation);
  std::erase_if(columns,
                [](const SystemRow& row) { return row.number("attnum") <= 0 || row.flag("attisdropped"); });
  std::ranges::sort(columns, {}, [](const SystemRow& row) { return row.number("attnum"); });
  return columns;
}

std::vector<Oid> parents_of(SystemCatalogs& catalogs, Oid relation) {
  std::vector<SystemRow> links = catalogs.where("pg_inherits", "inhrelid", relation);
  std::ranges::sort(links, {}, [](const SystemRow& row) { return row.number("inhseqno"); });
  std::vector<Oid> parents;
  for (const SystemRow& link : links) {
    if (!is_being_detached(link)) parents.push_back(link.oid("inhparent"));
  }
  return parents;
}

std::vector<Oid> children_of(SystemCatalogs& catalogs, Oid relation) {
  std::vector<Oid> children;
  for (const SystemRow& link : catalogs.where("pg_inherits", "inhparent", relation)) {
    if (!is_being_detached(link)) children.push_back(link.oid("inhrelid"));
  }
  std::ranges::sort(children);
  return children;
}

std::vector<SystemRow> sorted_by(std::vector<SystemRow> rows, std::string_view column) {
  std::ranges::sort(rows, {}, [column](const SystemRow& row) { return row.stored(column); });
  return rows;
}

}  // namespace walsift
