#include "catalog/definition/create_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "catalog/definition/sequence_sql.h"
#include "catalog/definition/table_shape.h"

namespace walsift {
namespace {

constexpr Oid kHeapMethod{2};
// Before it, a child may not repeat the expression of a column that it inherits.
constexpr int kFirstMajorWithOwnGeneration = 16;

// From 18 on, NOT NULL is a row of pg_constraint.
const SystemRow* not_null_of(Draft& draft, const DraftTable& table, const DraftColumn& column) {
  for (const SystemRow& row : draft.catalogs.where("pg_constraint", "conrelid", table.oid())) {
    if (row.letter("contype") == 'n' && row.numbers("conkey") == std::vector{column.number}) return &row;
  }
  return nullptr;
}

// Whether requiring it now cannot lead back to the table that is being made.
bool is_within_reach(Draft& draft, ObjectAddress object) {
  if (draft.is_made(object)) return true;
  if (object.catalog == catalog_oid::kType)
    return draft.catalogs.get("pg_type", object.oid).letter("typtype") == 'e';
  if (object.catalog != catalog_oid::kRelation) return !owner_of(draft.catalogs, object, 'i');
  const std::optional<SequenceOwner> owner = wanted_owner(draft, object.oid);
  return owner ? !owner->is_identity : draft.table(object.oid) == nullptr;
}

class TableWriter {
 public:
  TableWriter(Draft& draft, DraftTable& table)
      : draft_(draft),
        table_(table),
        shape_(shape_table(draft, table)),
        sequences_(owned_sequences(draft, table)) {}

  void write() {
    draft_.require_schema(draft_.name_of({catalog_oid::kRelation, table_.oid()}).schema);
    for (DraftColumn& column : table_.columns) add_column(column);
    std::string sql = fmt::format("CREATE {}TABLE {} (\n  {}\n)",
                                  table_.row.letter("relpersistence") == 'u' ? "UNLOGGED " : "", table_.name,
                                  fmt::join(elements_, ",\n  "));
    if (inherits()) {
      std::vector<std::string> parents;
      for (const DraftTable* const parent : table_.parents) parents.push_back(parent->name);
      sql += " INHERITS " + list_sql(parents);
    }
    if (table_.is_partitioned) sql += " PARTITION BY " + shape_.partition_key;
    sql += access_method();
    sql += storage_options() + ";\n" + amendments_ + attachment();
    sql += row_type();
    draft_.add(Draft::Section::kObjects, sql);
  }

 private:
  bool inherits() const { return table_.link == DraftTable::Link::kInherits; }

  // Whether the column comes with INHERITS from a parent for which `holds`.
  bool comes_from(const DraftColumn& column, const auto& holds) const {
    return inherits() && std::ranges::any_of(table_.parents, [&](const DraftTable* parent) {
             const DraftColumn* const theirs = parent->column_like(column);
             return theirs != nullptr && holds(*parent, *theirs);
           });
  }

  void amend(const DraftColumn& column, std::string_view action) {
    amendments_ += fmt::format("ALTER TABLE ONLY {} ALTER {} {};\n", table_.name, column.name, action);
  }

  void add_column(DraftColumn& column) {
    const bool has_own_generation =
        draft_.catalogs.major() >= kFirstMajorWithOwnGeneration
            ? comes_from(column, [&](auto&, auto& theirs) { return theirs.generation != column.generation; })
            : !comes_from(column, [](auto&, auto& theirs) { return !theirs.generation.empty(); });
    const bool is_listed = column.row.flag("attislocal") ||
                           (has_own_generation && !column.generation.empty()) ||
                           !comes_from(column, [](auto&, auto&) { return true; });
    std::string sql = column.name + ' ' + column.type + not_null(column, is_listed);
    if (!column.generation.empty() &&
        (has_own_generation || draft_.catalogs.major() >= kFirstMajorWithOwnGeneration))
      sql += ' ' + column.generation;
    for (const SequenceOwner& owner : sequences_) {
      if (!owner.is_identity || owner.column != column.number) continue;
      const std::string identity = identity_sql(draft_, table_, owner);
      sql += ' ' + identity;
      if (!is_listed) amend(column, "ADD " + identity);
    }
    if (is_listed) elements_.push_back(sql + default_clause(column));
  }

  // What a column that is not listed needs goes elsewhere. One that is not valid comes with the checks.
  std::string not_null(const DraftColumn& column, bool is_listed) {
    const bool is_inherited = comes_from(column, [&](const DraftTable& parent, const DraftColumn& theirs) {
      const SystemRow* const row = not_null_of(draft_, parent, theirs);
      return row != nullptr ? row->flag("convalidated") && !row->flag("connoinherit")
                            : theirs.row.flag("attnotnull");
    });
    const SystemRow* const row = not_null_of(draft_, table_, column);
    if (row == nullptr) {
      const bool is_set = column.row.flag("attnotnull");
      if (is_set != is_inherited && (is_inherited || !is_listed))
        amend(column, is_set ? "SET NOT NULL" : "DROP NOT NULL");
      return is_set ? " NOT NULL" : "";
    }
    if (!row->flag("convalidated") || (is_inherited && !row->flag("conislocal"))) return {};
    const std::string name = "CONSTRAINT " + name_sql(row->text("conname"));
    const char* const reach = row->flag("connoinherit") ? " NO INHERIT" : "";
    draft_.add(Draft::Section::kFinish,
               draft_.comment({catalog_oid::kConstraint, row->oid()}, name + " ON " + table_.name));
    if (!is_listed) elements_.push_back(fmt::format("{} NOT NULL {}{}", name, column.name, reach));
    return fmt::format(" {} NOT NULL{}", name, reach);
  }

  // Heirs would get a default whether they had it or not, so theirs and their parents' wait.
  std::string default_clause(DraftColumn& column) {
    const SystemRow* const row = default_of(draft_, table_, column);
    if (row == nullptr || column.row.letter("attgenerated") != 0 || inherits() ||
        (table_.row.letter("relkind") != 'p' &&
         !draft_.catalogs.where("pg_inherits", "inhparent", table_.oid()).empty()))
      return {};
    const Spelling value = draft_.spell(&table_, [&](Uses& uses) {
      uses.columns.insert(column.number);
      std::string sql = draft_.speller.expression(row->stored("adbin"), table_.oid(), uses);
      if (std::ranges::all_of(uses.objects,
                              [&](ObjectAddress used) { return is_within_reach(draft_, used); }))
        return sql;
      uses = {};
      return std::string();
    });
    column.has_default = value.is_sure() && !value.sql.empty();
    return column.has_default ? " DEFAULT " + value.sql : "";
  }

  std::string access_method() {
    const ObjectAddress method{catalog_oid::kAccessMethod, table_.row.oid("relam")};
    const bool is_default = method.oid == Oid{} || (method.oid == kHeapMethod && !table_.is_partitioned);
    if (is_default) return {};
    const Spelling clause = draft_.spell(nullptr, [&](Uses& uses) {
      uses.objects.insert(method);
      return " USING " + name_sql(draft_.name_of(method).name);
    });
    if (!clause.is_sure()) draft_.declare(fmt::format("{} is a heap table", table_.label), clause);
    return clause.is_sure() ? clause.sql : "";
  }

  std::string storage_options() const {
    std::vector<std::string> items;
    add_options(items, table_.row.texts("reloptions"));
    if (const SystemRow* const toast = draft_.catalogs.find("pg_class", table_.row.oid("reltoastrelid")))
      add_options(items, toast->texts("reloptions"), "toast.");
    return items.empty() ? "" : " WITH " + list_sql(items);
  }

  std::string attachment() const {
    std::string sql;
    for (const DraftTable* const parent : table_.parents) {
      if (table_.link == DraftTable::Link::kAdopted)
        sql += fmt::format("ALTER TABLE {} INHERIT {};\n", table_.name, parent->name);
      if (table_.link == DraftTable::Link::kPartition)
        sql +=
            fmt::format("ALTER TABLE {} ATTACH PARTITION {} {};\n", parent->name, table_.name, shape_.bound);
    }
    return sql;
  }

  std::string row_type() {
    const Oid type = table_.row.oid("reloftype");
    if (type == Oid{}) return {};
    const Spelling statement = draft_.spell(&table_, [&](Uses& uses) {
      uses.columns.insert(0);
      return fmt::format("ALTER TABLE {} OF {};\n", table_.name, draft_.speller.type(type, -1, uses));
    });
    if (!statement.is_sure()) draft_.declare(fmt::format("{} is no typed table", table_.label), statement);
    return statement.is_sure() ? statement.sql : "";
  }

  Draft& draft_;
  DraftTable& table_;
  const TableShape shape_;
  const std::vector<SequenceOwner> sequences_;
  std::vector<std::string> elements_;
  std::string amendments_;
};

std::vector<std::string> column_settings(Draft& draft, const DraftTable& table, const DraftColumn& column) {
  const SystemRow& row = column.row;
  std::vector<std::string> settings;
  if (row.has("attstattarget") && row.number("attstattarget") >= 0)
    settings.push_back(fmt::format("STATISTICS {}", row.number("attstattarget")));
  std::vector<std::string> options;
  add_options(options, row.texts("attoptions"));
  if (!options.empty()) settings.push_back(list_sql(options));
  if (table.altered_columns.contains(column.number)) return settings;
  const char storage = row.letter("attstorage");
  if (storage != draft.catalogs.get("pg_type", row.oid("atttypid")).letter("typstorage")) {
    settings.emplace_back(storage == 'p'   ? "STORAGE PLAIN"
                          : storage == 'e' ? "STORAGE EXTERNAL"
                          : storage == 'm' ? "STORAGE MAIN"
                                           : "STORAGE EXTENDED");
  }
  if (row.has("attcompression") && row.letter("attcompression") != 0)
    settings.emplace_back(row.letter("attcompression") == 'l' ? "COMPRESSION lz4" : "COMPRESSION pglz");
  return settings;
}

void complete_column(Draft& draft, const DraftTable& table, const DraftColumn& column) {
  const std::string alter = fmt::format("ALTER TABLE ONLY {} ALTER {} SET", table.name, column.name);
  for (const std::string& setting : column_settings(draft, table, column)) {
    // Values from before PLAIN was set may be too large for it.
    draft.add(setting == "STORAGE PLAIN" ? Draft::Section::kFinish : Draft::Section::kSettings,
              fmt::format("{} {};\n", alter, setting));
  }
  draft.add(Draft::Section::kFinish,
            draft.comment({catalog_oid::kRelation, table.oid()},
                          fmt::format("COLUMN {}.{}", table.name, column.name), column.number));
  const SystemRow* const value = default_of(draft, table, column);
  if (value == nullptr || column.has_default || column.row.letter("attgenerated") != 0) return;
  draft.add(Draft::Section::kDefaults, "the default of " + table.label_of(column),
            draft.spell(&table, [&](Uses& uses) {
              uses.columns.insert(column.number);
              return fmt::format("{} DEFAULT {};\n", alter,
                                 draft.speller.expression(value->stored("adbin"), table.oid(), uses));
            }));
}

}  // namespace

void create_table(Draft& draft, DraftTable& table) { TableWriter(draft, table).write(); }

void complete_table(Draft& draft, const DraftTable& table) {
  for (const SequenceOwner& owner : owned_sequences(draft, table))
    draft.require({catalog_oid::kRelation, owner.sequence});
  draft.add(Draft::Section::kFinish,
            draft.comment({catalog_oid::kRelation, table.oid()}, "TABLE " + table.name));
  for (const DraftColumn& column : table.columns) complete_column(draft, table, column);
  const char identity = table.row.letter("relreplident");
  if (table.row.letter("relkind") == 'm') {
    draft.note(fmt::format("the materialized view {} becomes a table", table.label));
  } else if (identity == 'f' || identity == 'n') {
    draft.add(Draft::Section::kFinish, fmt::format("ALTER TABLE ONLY {} REPLICA IDENTITY {};\n", table.name,
                                                   identity == 'f' ? "FULL" : "NOTHING"));
  }
  if (table.row.oid("reltablespace") != Oid{})
    draft.note(fmt::format("{} had a tablespace of its own, and gets the default one", table.label));
}

}  // namespace walsift
