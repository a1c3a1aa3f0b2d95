#include "catalog/definition/definitions.h"

#include <ranges>

#include "catalog/definition/add_constraint.h"
#include "catalog/definition/create_index.h"
#include "catalog/definition/create_table.h"
#include "catalog/definition/draft.h"
#include "catalog/definition/existing_types.h"
#include "catalog/definition/row_security.h"
#include "catalog/definition/sequence_sql.h"
#include "catalog/definition/table_shape.h"
#include "pg/types/array.h"

namespace walsift {
namespace {

constexpr Oid kAclItemType{1033};

bool is_users_own(SystemCatalogs& catalogs, ObjectAddress object) {
  return !is_built_in(object.oid) && !owner_of(catalogs, object, 'e') && !owner_of(catalogs, object, 'i');
}

// Sequences that only the application calls come with all tables, or with all those of their schema.
void require_free_sequences(Draft& draft) {
  if (!draft.options.into.empty()) return;
  const auto& relations = draft.catalogs.catalog().all<ClassRow>();
  std::set<Oid> with_wanted, with_others;  // schemas
  for (const auto& [key, row] : relations) {
    if (draft.table(row.oid) != nullptr) {
      with_wanted.insert(row.schema);
    } else if (row.kind == 'r' && row.persistence == 'p' &&
               is_users_own(draft.catalogs, {catalog_oid::kRelation, row.oid})) {
      with_others.insert(row.schema);
    }
  }
  for (const auto& [key, row] : relations) {
    const ObjectAddress object{catalog_oid::kRelation, row.oid};
    const bool is_covered =
        with_others.empty() || (with_wanted.contains(row.schema) && !with_others.contains(row.schema));
    if (row.kind == 'S' && row.persistence != 't' && is_covered && is_users_own(draft.catalogs, object) &&
        !owner_of(draft.catalogs, object, 'a'))
      draft.require(object);
  }
}

void write_definitions(Draft& draft) {
  for (const auto& [oid, table] : draft.tables) draft.require({catalog_oid::kRelation, oid});
  const std::vector<DraftTable*>& tables = draft.made_tables;
  for (const DraftTable* const table : tables) complete_table(draft, *table);
  for (const DraftTable* const table : std::views::reverse(tables)) {
    add_checks(draft, *table);
    create_indexes(draft, *table);
    create_statistics(draft, *table);
  }
  for (const DraftTable* const table : tables) {
    add_foreign_keys(draft, *table);
    add_row_security(draft, *table);
  }
  require_free_sequences(draft);
}

CopyTarget copy_target(const Draft& draft, const DraftTable& table) {
  CopyTarget target{table.name};
  for (const DraftTable* above = &table; above->link == DraftTable::Link::kPartition;) {
    above = above->parents.front();
    if (above->routes_rows) target.name = above->name;
  }
  for (const DraftColumn& column : table.columns) {
    if (draft.options.data_only ? column.row.letter("attgenerated") == 0 : column.generation.empty())
      target.columns.push_back(column.number);
  }
  return target;
}

// An aclitem starts with its grantee. What the owner may do is no grant.
std::size_t count_grants(SystemCatalogs& catalogs, std::string_view acl, Oid owner) {
  if (acl.empty()) return 0;
  const SystemRow& type = catalogs.get("pg_type", kAclItemType);
  ArrayReader items(storage_of(static_cast<std::int16_t>(type.number("typlen")), type.letter("typalign")),
                    to_bytes(acl));
  std::size_t count = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Bytes item = items.next().bytes;
    if (item.size() >= sizeof(Oid) && load<Oid>(item.data()) != owner) ++count;
  }
  return count;
}

void count_attachments(SystemCatalogs& catalogs, const DraftTable& table, OtherObjects& others) {
  for (const SystemRow& trigger : catalogs.where("pg_trigger", "tgrelid", table.oid())) {
    const bool is_copy = trigger.has("tgparentid") && trigger.oid("tgparentid") != Oid{};
    if (!trigger.flag("tgisinternal") && !is_copy) ++others.triggers;
  }
  if (table.row.letter("relkind") != 'm')
    others.rules += catalogs.where("pg_rewrite", "ev_class", table.oid()).size();
  others.policies += catalogs.where("pg_policy", "polrelid", table.oid()).size();
  const Oid owner = table.row.oid("relowner");
  others.grants += count_grants(catalogs, table.row.stored("relacl"), owner);
  for (const DraftColumn& column : table.columns)
    others.grants += count_grants(catalogs, column.row.stored("attacl"), owner);
}

OtherObjects count_others(Draft& draft) {
  OtherObjects others;
  for (const SystemRow& function : draft.catalogs.all("pg_proc")) {
    if (is_users_own(draft.catalogs, {catalog_oid::kFunction, function.oid()})) ++others.functions;
  }
  for (const auto& [key, row] : draft.catalogs.catalog().all<ClassRow>()) {
    if ((row.kind == 'v' || row.kind == 'm') && row.persistence != 't' &&
        is_users_own(draft.catalogs, {catalog_oid::kRelation, row.oid}))
      ++others.views;
  }
  for (const auto& [oid, table] : draft.tables) count_attachments(draft.catalogs, table, others);
  others.policies -= draft.made_policies;
  others.large_objects = draft.catalogs.count("pg_largeobject_metadata");
  return others;
}

}  // namespace

Definitions define_tables(SystemCatalogs& catalogs, const DefinitionOptions& options) {
  Draft draft(catalogs, options);
  if (options.data_only) {
    for (auto& [oid, table] : draft.tables) choose_columns(draft, table);
    check_existing_tables(draft);
    advance_sequences(draft);
  } else {
    write_definitions(draft);
  }
  Definitions definitions = draft.finish();
  for (const auto& [oid, table] : draft.tables) {
    if (table.row.letter("relkind") != 'p') definitions.targets.emplace(oid, copy_target(draft, table));
  }
  if (!options.data_only) definitions.others = count_others(draft);
  return definitions;
}

}  // namespace walsift
