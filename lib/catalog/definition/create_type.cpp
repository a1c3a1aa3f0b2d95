#include "catalog/definition/create_type.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/definition/add_constraint.h"
#include "catalog/definition/existing_types.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

std::string collated_type_sql(Draft& draft, Oid type, std::int64_t typmod, Oid collation, Uses& uses) {
  std::string sql = draft.speller.type(type, static_cast<std::int32_t>(typmod), uses);
  if (collation != Oid{} && collation != draft.catalogs.get("pg_type", type).oid("typcollation"))
    sql += " COLLATE " + draft.speller.collation(collation, uses);
  return sql;
}

// The statements for one type. They are not sure if the type cannot be made.
class TypeWriter {
 public:
  TypeWriter(Draft& draft, const SystemRow& row)
      : draft_(draft),
        row_(row),
        object_{catalog_oid::kType, row.oid()},
        name_(name_sql(draft.name_of(object_))),
        label_(name_label(draft.name_of(object_))) {}

  Spelling write() {
    switch (row_.letter("typtype")) {
      case 'e': return enumeration();
      case 'd': return domain();
      case 'c': return composite();
      case 'r': return range();
      default: return {.fate = Spelling::Fate::kLost};
    }
  }

 private:
  Spelling enumeration() {
    std::vector<SystemRow> rows = draft_.catalogs.where("pg_enum", "enumtypid", object_.oid);
    std::ranges::sort(rows, {}, [](const SystemRow& row) { return row.real("enumsortorder"); });
    std::vector<std::string> labels;
    for (const SystemRow& row : rows) labels.push_back(string_sql(row.text("enumlabel")));
    return {fmt::format("CREATE TYPE {} AS ENUM {};\n", name_, list_sql(labels))};
  }

  Spelling composite() {
    const ObjectAddress relation{catalog_oid::kRelation, row_.oid("typrelid")};
    const std::vector<SystemRow> fields = columns_of(draft_.catalogs, relation.oid);
    Spelling statements = draft_.spell(nullptr, [&](Uses& uses) {
      std::vector<std::string> items;
      for (const SystemRow& field : fields)
        items.push_back(name_sql(field.text("attname")) + ' ' + column_type_sql(draft_, field, uses));
      return fmt::format("CREATE TYPE {} AS {};\n", name_, list_sql(items));
    });
    if (!statements.is_sure()) return statements;
    if (draft_.catalogs.get("pg_class", relation.oid).letter("relkind") != 'c')
      draft_.note(fmt::format("{} is left out, so a composite type stands in for its row type", label_));
    for (const SystemRow& field : fields) {
      statements.sql +=
          draft_.comment(relation, fmt::format("COLUMN {}.{}", name_, name_sql(field.text("attname"))),
                         static_cast<std::int16_t>(field.number("attnum")));
    }
    return statements;
  }

  Spelling range() {
    const SystemRow& range = draft_.catalogs.get("pg_range", object_.oid, "rngtypid");
    Spelling items = draft_.spell(nullptr, [&](Uses& uses) {
      std::string sql = fmt::format("subtype = {}, subtype_opclass = {}",
                                    draft_.speller.type(range.oid("rngsubtype"), -1, uses),
                                    operator_class_sql(draft_, range.oid("rngsubopc"), uses));
      if (range.oid("rngcollation") != Oid{})
        sql += ", collation = " + draft_.speller.collation(range.oid("rngcollation"), uses);
      return sql;
    });
    if (!items.is_sure()) return items;
    if (range.has("rngmultitypid")) {
      const ObjectName multirange = draft_.name_of({catalog_oid::kType, range.oid("rngmultitypid")});
      draft_.require_schema(multirange.schema);
      items.sql += ", multirange_type_name = " + name_sql(multirange);
    }
    for (const auto& [column, item] :
         {std::pair("rngsubdiff", "subtype_diff"), {"rngcanonical", "canonical"}}) {
      const Oid oid = range.oid(column);
      if (oid == Oid{}) continue;
      const Spelling function =
          draft_.spell(nullptr, [&](Uses& uses) { return draft_.speller.function_name(oid, uses); });
      if (function.is_sure()) {
        items.sql += fmt::format(", {} = {}", item, function.sql);
      } else {
        draft_.declare(fmt::format("the {} of the range type {} is left out", item, label_), function);
      }
    }
    return {fmt::format("CREATE TYPE {} AS RANGE ({});\n", name_, items.sql)};
  }

  Spelling domain() {
    const std::vector<SystemRow> constraints =
        sorted_by(draft_.catalogs.where("pg_constraint", "contypid", object_.oid), "conname");
    Spelling statements = draft_.spell(nullptr, [&](Uses& uses) {
      return fmt::format("CREATE DOMAIN {} AS {}", name_,
                         collated_type_sql(draft_, row_.oid("typbasetype"), row_.number("typtypmod"),
                                           row_.oid("typcollation"), uses));
    });
    if (!statements.is_sure()) return statements;
    std::string& sql = statements.sql;
    const auto not_null =
        std::ranges::find(constraints, 'n', [](const SystemRow& row) { return row.letter("contype"); });
    if (not_null != constraints.end()) sql += " CONSTRAINT " + name_sql(not_null->text("conname"));
    sql += row_.flag("typnotnull") ? " NOT NULL;\n" : ";\n";
    if (not_null != constraints.end()) sql += constraint_comment(*not_null);
    sql += domain_default();
    for (const SystemRow& constraint : constraints) {
      if (constraint.letter("contype") == 'c') sql += domain_check(constraint);
    }
    return statements;
  }

  std::string domain_default() {
    if (!row_.has("typdefaultbin")) {
      const bool would_inherit = draft_.catalogs.get("pg_type", row_.oid("typbasetype")).has("typdefaultbin");
      return would_inherit ? fmt::format("ALTER DOMAIN {} DROP DEFAULT;\n", name_) : "";
    }
    return draft_.within_block("the default of the domain " + label_, draft_.spell(nullptr, [&](Uses& uses) {
      return fmt::format("ALTER DOMAIN {} SET DEFAULT {};\n", name_,
                         draft_.speller.expression(row_.stored("typdefaultbin"), {}, uses));
    }));
  }

  // A check that the rows may break waits for them. A setting that lasts for the transaction tells whether
  // the domain is the script's own.
  std::string domain_check(const SystemRow& check) {
    const bool is_valid = check.flag("convalidated"), waits = !is_valid || may_go_stale(draft_, check);
    const std::string what =
        fmt::format("the check {} of the domain {}", quoted_name(check.text("conname")), label_);
    std::string sql = draft_.within_block(what, draft_.spell(nullptr, [&](Uses& uses) {
      const std::string add =
          fmt::format("ALTER DOMAIN {} ADD CONSTRAINT {} CHECK ({})", name_, name_sql(check.text("conname")),
                      draft_.speller.expression(check.stored("conbin"), {}, uses));
      return (!is_valid ? add + " NOT VALID;\n"
              : waits   ? lenient_check_sql(what, add)
                        : add + ";\n") +
             constraint_comment(check);
    }));
    if (!waits || sql.empty()) return sql;
    const std::string setting = fmt::format("'walsift.check_{}'", raw(check.oid()));
    draft_.add(Draft::Section::kChecks,
               do_sql(block_if(fmt::format("current_setting({}, true) = 'due'", setting), sql)));
    return fmt::format("PERFORM set_config({}, 'due', true);\n", setting);
  }

  std::string constraint_comment(const SystemRow& constraint) {
    return draft_.comment(
        {catalog_oid::kConstraint, constraint.oid()},
        fmt::format("CONSTRAINT {} ON DOMAIN {}", name_sql(constraint.text("conname")), name_));
  }

  Draft& draft_;
  const SystemRow& row_;
  ObjectAddress object_;
  std::string name_, label_;
};

std::vector<std::string> collation_items(const SystemRow& row) {
  const char provider = row.letter("collprovider");
  std::vector<std::string> items = {provider == 'i'   ? "provider = icu"
                                    : provider == 'b' ? "provider = builtin"
                                                      : "provider = libc"};
  if (provider == 'c') {
    items.push_back("lc_collate = " + string_sql(row.text("collcollate")));
    items.push_back("lc_ctype = " + string_sql(row.text("collctype")));
  } else {
    const char* const locale = row.has("colllocale")      ? "colllocale"
                               : row.has("colliculocale") ? "colliculocale"
                                                          : "collcollate";
    items.push_back("locale = " + string_sql(row.text(locale)));
  }
  if (!row.flag("collisdeterministic")) items.emplace_back("deterministic = false");
  if (row.has("collicurules")) items.push_back("rules = " + string_sql(row.text("collicurules")));
  return items;
}

}  // namespace

bool create_type(Draft& draft, Oid oid) {
  const ObjectAddress object{catalog_oid::kType, oid};
  const SystemRow& row = draft.catalogs.get("pg_type", oid);
  // An array, a multirange and a table's row type come with something else.
  if (const auto maker = owner_of(draft.catalogs, object, 'i')) {
    if (maker->catalog == catalog_oid::kType || draft.table(maker->oid) != nullptr ||
        owner_of(draft.catalogs, *maker, 'e'))
      return draft.require(*maker);
  }
  const Spelling statements = TypeWriter(draft, row).write();
  if (!statements.is_sure()) return false;
  const ObjectName name = draft.name_of(object);
  draft.require_schema(name.schema);
  const std::string make = statements.sql + draft.comment(object, "TYPE " + name_sql(name));
  draft.add(Draft::Section::kObjects, do_sql(block_if(fmt::format("to_regtype({}) IS NULL", lookup_sql(name)),
                                                      make, check_type_sql(draft, oid))));
  return true;
}

bool create_collation(Draft& draft, Oid oid) {
  const ObjectAddress object{catalog_oid::kCollation, oid};
  const SystemRow& row = draft.catalogs.get("pg_collation", oid);
  if (row.letter("collprovider") == 'd') return false;  // a copy of "default", which no statement makes
  const ObjectName name = draft.name_of(object);
  draft.require_schema(name.schema);
  const std::string is_missing = fmt::format(
      "NOT EXISTS (SELECT FROM pg_collation WHERE collnamespace = to_regnamespace({}) AND collname = {})",
      lookup_sql(name.schema), string_sql(name.name));
  const std::string statements =
      fmt::format("CREATE COLLATION {} {};\n{}", name_sql(name), list_sql(collation_items(row)),
                  draft.comment(object, "COLLATION " + name_sql(name)));
  draft.add(Draft::Section::kObjects, do_sql(block_if(is_missing, statements)));
  return true;
}

bool create_extension(Draft& draft, Oid oid) {
  for (const SystemRow& need : draft.catalogs.where("pg_depend", "objid", oid)) {
    if (need.oid("classid") == catalog_oid::kExtension && need.oid("refclassid") == catalog_oid::kExtension)
      draft.require({catalog_oid::kExtension, need.oid("refobjid")});
  }
  const SystemRow& row = draft.catalogs.get("pg_extension", oid);
  const std::string schema =
      stored_name(draft.catalogs, {catalog_oid::kSchema, row.oid("extnamespace")}).name;
  draft.require_schema(schema);
  draft.add(Draft::Section::kObjects, fmt::format("CREATE EXTENSION IF NOT EXISTS {} WITH SCHEMA {};\n",
                                                  name_sql(row.text("extname")), name_sql(schema)));
  return true;
}

std::string column_type_sql(Draft& draft, const SystemRow& column, Uses& uses) {
  return collated_type_sql(draft, column.oid("atttypid"), column.number("atttypmod"),
                           column.oid("attcollation"), uses);
}

std::string operator_class_sql(Draft& draft, Oid oid, Uses& uses) {
  const ObjectAddress object{catalog_oid::kOperatorClass, oid};
  const ObjectName name = draft.name_of(object);
  if (is_built_in(oid)) return name_sql(name.name);
  uses.objects.insert(object);
  return name_sql(name);
}

}  // namespace walsift
