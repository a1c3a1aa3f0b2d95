#include "catalog/definition/table_shape.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/definition/create_index.h"
#include "catalog/definition/create_type.h"

namespace walsift {
namespace {

using Link = DraftTable::Link;

// From then on, a column is generated in a child only if it is in the parent.
constexpr int kFirstMajorWithStrictGeneration = 16;

constexpr Oid kNodeTreeType{194};

const Type* type_without_text(const Type& type) {
  if (type.kind == TypeKind::kOpaque) return &type;
  for (const Type::Field& field : type.fields) {
    if (const Type* const found = field.type ? type_without_text(*field.type) : nullptr) return found;
  }
  return type.element ? type_without_text(*type.element) : nullptr;
}

bool holds_enum(const Type& type) {
  return type.kind == TypeKind::kEnum || (type.element && holds_enum(*type.element)) ||
         std::ranges::any_of(type.fields,
                             [](const auto& field) { return field.type && holds_enum(*field.type); });
}

std::shared_ptr<const Type> decoded_type(Draft& draft, Oid oid) {
  Provenance unused;
  return draft.types.type(oid, unused);
}

bool is_virtual(const DraftColumn& column) { return column.row.letter("attgenerated") == 'v'; }

void choose_type(Draft& draft, DraftTable& table, DraftColumn& column) {
  const Spelling type = draft.spell(nullptr, [&](Uses& uses) {
    const auto decoded = decoded_type(draft, column.row.oid("atttypid"));
    if (const Type* const opaque = is_virtual(column) ? nullptr : type_without_text(*decoded)) {
      throw Unspellable(fmt::format("values of the type {} come as their stored bytes, in hex",
                                    name_label({opaque->schema, opaque->name})));
    }
    if (decoded->base_oid == kNodeTreeType) throw Unspellable("no server takes a pg_node_tree as input");
    return column_type_sql(draft, column.row, uses);
  });
  column.type = type.is_sure() ? type.sql : "text";
  if (type.is_sure()) return;
  table.altered_columns.insert(column.number);
  if (!is_virtual(column)) draft.declare(fmt::format("the column {} is text", table.label_of(column)), type);
}

void choose_generation(Draft& draft, DraftTable& table, DraftColumn& column) {
  const SystemRow* const expression = default_of(draft, table, column);
  if (column.row.letter("attgenerated") == 0 || expression == nullptr) return;
  const Spelling generation = draft.spell(&table, [&](Uses& uses) {
    uses.columns.insert(column.number);
    const std::string sql = draft.speller.expression(expression->stored("adbin"), table.oid(), uses);
    uses.objects.erase({catalog_oid::kRelation, table.oid()});  // it exists by the time that this is read
    return fmt::format("GENERATED ALWAYS AS ({}) {}", sql, is_virtual(column) ? "VIRTUAL" : "STORED");
  });
  if (generation.is_sure()) {
    column.generation = generation.sql;
  } else if (is_virtual(column)) {
    table.altered_columns.insert(column.number);
    draft.declare(fmt::format("the virtual column {} is left out", table.label_of(column)), generation);
  } else {
    draft.declare(fmt::format("the column {} keeps its values, but is not generated", table.label_of(column)),
                  generation);
  }
}

// Why the two cannot be linked as they were, if so.
Spelling check_columns_match(Draft& draft, const DraftTable& table, const DraftTable& parent) {
  const bool is_by_choice = !table.unwanted_columns.empty() || !parent.unwanted_columns.empty();
  Spelling mismatch{.fate = is_by_choice ? Spelling::Fate::kUnwanted : Spelling::Fate::kLost,
                    .reason = "their columns differ"};
  if (table.row.flag("relispartition") && table.columns.size() != parent.columns.size()) return mismatch;
  for (const DraftColumn& theirs : parent.columns) {
    const DraftColumn* const own = table.column_like(theirs);
    if (own == nullptr) return mismatch;
    if (own->generation.empty() == theirs.generation.empty()) continue;
    if (own->generation.empty() || draft.catalogs.major() >= kFirstMajorWithStrictGeneration) return mismatch;
  }
  return {};
}

void suggest_parent(Draft& draft, const DraftTable& table, Oid oid) {
  const ObjectName parent = stored_name(draft.catalogs, {catalog_oid::kRelation, oid});
  if (draft.options.into.empty()) {
    draft.note(
        fmt::format("{} stands apart from its parent {}, which is left out; the script ends with the "
                    "statement that joins them",
                    table.label, name_label(parent)));
  }
  draft.suggest(name_label(parent), [&](Uses& uses) {
    if (!table.row.flag("relispartition"))
      return fmt::format("ALTER TABLE {} INHERIT {};\n", table.name, name_sql(parent));
    return fmt::format("ALTER TABLE {} ATTACH PARTITION {} {};\n", name_sql(parent), table.name,
                       draft.speller.partition_bound(table.row.stored("relpartbound"), uses));
  });
}

void choose_parents(Draft& draft, DraftTable& table, TableShape& shape) {
  for (const Oid oid : parents_of(draft.catalogs, table.oid())) {
    const DraftTable* const parent = draft.table(oid);
    if (parent == nullptr) {
      suggest_parent(draft, table, oid);
      continue;
    }
    Spelling link = draft.require({catalog_oid::kRelation, oid})
                        ? check_columns_match(draft, table, *parent)
                        : Spelling{.fate = Spelling::Fate::kLost, .reason = "the parent's columns use it"};
    if (link.is_sure() && parent->is_partitioned) {
      link = draft.spell(nullptr, [&](Uses& uses) {
        return draft.speller.partition_bound(table.row.stored("relpartbound"), uses);
      });
    }
    if (!link.is_sure()) {
      draft.declare(fmt::format("{} stands apart from its parent {}", table.label, parent->label), link);
      continue;
    }
    shape.bound = link.sql;
    table.parents.push_back(parent);
    table.link = parent->is_partitioned             ? Link::kPartition
                 : table.row.flag("relispartition") ? Link::kAdopted
                                                    : Link::kInherits;
  }
}

bool is_row_type_in_use(Draft& draft, const DraftTable& table) {
  const SystemRow& type = draft.catalogs.get("pg_type", table.row.oid("reltype"));
  for (const Oid oid : {type.oid(), type.oid("typarray")}) {
    for (const SystemRow& use : draft.catalogs.where("pg_depend", "refobjid", oid)) {
      if (use.oid("refclassid") == catalog_oid::kType && use.letter("deptype") == 'n') return true;
    }
  }
  return false;
}

// INHERITS puts the parents' columns first. ALTER TABLE keeps any order, but makes every column the table's
// own. That is exact if they were, and else it is the lesser harm only where values rely on the order.
void keep_column_order(Draft& draft, DraftTable& table) {
  std::set<const DraftColumn*> inherited;
  bool is_in_order = true, can_be_adopted = true, are_all_local = true;
  for (const DraftTable* const parent : table.parents) {
    for (const DraftColumn& theirs : parent->columns) {
      const DraftColumn* const own = table.column_like(theirs);
      if (inherited.insert(own).second) is_in_order &= own == &table.columns[inherited.size() - 1];
      can_be_adopted &= own->row.flag("attnotnull") || !theirs.row.flag("attnotnull");
      are_all_local &= own->row.flag("attislocal");
    }
  }
  if (is_in_order) return;
  const bool is_order_needed = is_row_type_in_use(draft, table);
  if (can_be_adopted && (are_all_local || is_order_needed)) {
    table.link = Link::kAdopted;
  } else if (is_order_needed) {
    draft.shortfall(fmt::format(
        "{} stands apart from its parents: values of its row type need its order of columns", table.label));
    table.link = Link::kNone;
    table.parents.clear();
  } else {
    draft.note(
        fmt::format("the columns of {} change their order: the inherited ones come first", table.label));
  }
}

bool are_all_partitions_wanted(Draft& draft, Oid table) {
  return std::ranges::all_of(children_of(draft.catalogs, table), [&](Oid child) {
    return draft.table(child) != nullptr && are_all_partitions_wanted(draft, child);
  });
}

// An enum's hash is that of its label's oid, which differs in another database.
bool hashes_enums(Draft& draft, const DraftTable& table, const SystemRow& key, const Uses& uses) {
  if (key.letter("partstrat") != 'h') return false;
  const auto is_enum_column = [&](std::int16_t number) {
    const DraftColumn* const column = table.column(number);
    return column != nullptr && holds_enum(*decoded_type(draft, column->row.oid("atttypid")));
  };
  const auto is_enum_type = [&](ObjectAddress object) {
    return object.catalog == catalog_oid::kType && holds_enum(*decoded_type(draft, object.oid));
  };
  return std::ranges::any_of(uses.columns, is_enum_column) || std::ranges::any_of(uses.objects, is_enum_type);
}

void choose_partitioning(Draft& draft, DraftTable& table, TableShape& shape) {
  const SystemRow* const row = draft.catalogs.find("pg_partitioned_table", table.oid(), "partrelid");
  if (row == nullptr || table.link == Link::kAdopted) return;
  bool routes_rows = false;
  Spelling key = draft.spell(&table, [&](Uses& uses) {
    const char strategy = row->letter("partstrat");
    const std::vector<std::string> elements =
        key_elements(draft, table,
                     {row->numbers("partattrs"), row->stored("partexprs"), row->oids("partcollation"),
                      row->oids("partclass")},
                     uses);
    routes_rows = hashes_enums(draft, table, *row, uses);
    return (strategy == 'h' ? "HASH " : strategy == 'l' ? "LIST " : "RANGE ") + list_sql(elements);
  });
  if (key.is_sure() && routes_rows && !are_all_partitions_wanted(draft, table.oid())) {
    key = {.fate = Spelling::Fate::kUnwanted,
           .reason = "an enum's hash may lead to a partition that is left out"};
  }
  if (key.is_sure()) {
    table.is_partitioned = true;
    table.routes_rows = routes_rows;
    shape.partition_key = key.sql;
    return;
  }
  draft.declare(
      fmt::format("the partition key of {} is left out, and its partitions inherit from it", table.label),
      key);
  if (table.link != Link::kPartition) return;
  // A partition can have no heirs.
  draft.declare(fmt::format("{} stands apart from its parent {}", table.label, table.parents.front()->label),
                key);
  table.link = Link::kNone;
  table.parents.clear();
}

}  // namespace

void choose_columns(Draft& draft, DraftTable& table) {
  const auto& wanted = table.wanted.columns;
  for (const SystemRow& row : columns_of(draft.catalogs, table.oid())) {
    const auto number = static_cast<std::int16_t>(row.number("attnum"));
    if (wanted && std::ranges::count(*wanted, number) == 0) {
      table.unwanted_columns.insert(number);
    } else {
      table.columns.push_back({row, number, name_sql(row.text("attname"))});
    }
  }
}

TableShape shape_table(Draft& draft, DraftTable& table) {
  choose_columns(draft, table);
  for (DraftColumn& column : table.columns) choose_type(draft, table, column);
  for (DraftColumn& column : table.columns) choose_generation(draft, table, column);
  std::erase_if(table.columns,
                [](const DraftColumn& column) { return is_virtual(column) && column.generation.empty(); });
  TableShape shape;
  choose_parents(draft, table, shape);
  if (table.link == Link::kInherits) keep_column_order(draft, table);
  choose_partitioning(draft, table, shape);
  return shape;
}

const SystemRow* default_of(Draft& draft, const DraftTable& table, const DraftColumn& column) {
  if (!column.row.flag("atthasdef")) return nullptr;
  for (const SystemRow& row : draft.catalogs.where("pg_attrdef", "adrelid", table.oid())) {
    if (row.number("adnum") == column.number) return &row;
  }
  return nullptr;
}

}  // namespace walsift
