#include "catalog/definition/existing_types.h"

#include <fmt/format.h>

namespace walsift {
namespace {

// smallint, integer and bigint take each other's values exactly, or not at all.
constexpr std::string_view kWholeNumberTypes = "('21', '23', '20')";

bool is_whole_number(Oid type) { return type == Oid{21} || type == Oid{23} || type == Oid{20}; }

std::optional<Oid> element_of(Draft& draft, Oid type) {
  const SystemRow* const element =
      draft.catalogs.find("pg_type", draft.catalogs.get("pg_type", type).oid("typelem"));
  return element != nullptr && element->oid("typarray") == type ? std::optional(element->oid())
                                                                : std::nullopt;
}

// Whether `column` holds that type. In its own database the oid finds it, whatever its name is now.
std::string is_type_sql(Draft& draft, std::string_view column, Oid type) {
  if (is_whole_number(type)) return fmt::format("{} IN {}", column, kWholeNumberTypes);
  const std::optional<Oid> element = element_of(draft, type);
  const ObjectAddress named{catalog_oid::kType, element.value_or(type)};
  std::string sql = fmt::format("{} IN ('{}'", column, raw(type));
  for (const std::string& name :
       std::set{lookup_sql(stored_name(draft.catalogs, named)), lookup_sql(draft.name_of(named))})
    sql += fmt::format(", to_regtype({}{})::oid", name, element ? " || '[]'" : "");
  return sql + ')';
}

// About a row of pg_attribute. `text` takes any value as it is.
std::string column_fits_sql(Draft& draft, const SystemRow& column) {
  return fmt::format("(atttypid = 'text'::regtype OR {} AND atttypmod IN (-1, {}))",
                     is_type_sql(draft, "atttypid", column.oid("atttypid")), column.number("atttypmod"));
}

// Values go by place. A field may have been renamed; one too many makes COPY fail.
std::string fields_fit_sql(Draft& draft, Oid relation, std::string_view found) {
  std::vector<std::string> fields;
  for (const SystemRow& field : columns_of(draft.catalogs, relation)) {
    fields.push_back(fmt::format("rank = {} AND (attname = {} OR attrelid = '{}' AND attnum = {}) AND {}",
                                 fields.size() + 1, string_sql(field.text("attname")), raw(relation),
                                 field.number("attnum"), column_fits_sql(draft, field)));
  }
  if (fields.empty()) return {};
  return fmt::format(
      "SELECT count(*) = {} FROM (SELECT a.*, rank() OVER (ORDER BY attnum) FROM pg_attribute a, pg_type t\n"
      "    WHERE t.oid = {} AND attrelid = typrelid AND attnum > 0 AND NOT attisdropped) fields\n    WHERE "
      "{}",
      fields.size(), found, fmt::join(fields, "\n    OR "));
}

std::string labels_fit_sql(Draft& draft, Oid type, std::string_view found) {
  std::vector<std::string> labels;
  for (const SystemRow& row : draft.catalogs.where("pg_enum", "enumtypid", type))
    labels.push_back(string_sql(row.text("enumlabel")));
  if (labels.empty()) return {};
  return fmt::format("SELECT count(*) = {} FROM pg_enum WHERE enumtypid = {} AND enumlabel IN {}",
                     labels.size(), found, list_sql(labels));
}

Oid subtype_of(Draft& draft, Oid range) {
  return draft.catalogs.get("pg_range", range, "rngtypid").oid("rngsubtype");
}

std::string type_fits_sql(Draft& draft, const SystemRow& type, std::string_view found) {
  switch (type.letter("typtype")) {
    case 'c': return fields_fit_sql(draft, type.oid("typrelid"), found);
    case 'e': return labels_fit_sql(draft, type.oid(), found);
    case 'd':
      return fmt::format("EXISTS (SELECT FROM pg_type WHERE oid = {} AND {} AND typtypmod IN (-1, {}))",
                         found, is_type_sql(draft, "typbasetype", type.oid("typbasetype")),
                         type.number("typtypmod"));
    case 'r':
      return fmt::format("EXISTS (SELECT FROM pg_range WHERE rngtypid = {} AND {})", found,
                         is_type_sql(draft, "rngsubtype", subtype_of(draft, type.oid())));
    default: return {};
  }
}

std::string found_type_sql(Draft& draft, Oid type) {
  return fmt::format("to_regtype({})", lookup_sql(draft.name_of({catalog_oid::kType, type})));
}

void collect_types(Draft& draft, Oid oid, std::set<Oid>& types) {
  if (is_built_in(oid) || !types.insert(oid).second) return;
  const SystemRow& type = draft.catalogs.get("pg_type", oid);
  collect_types(draft, type.oid("typelem"), types);
  collect_types(draft, type.oid("typbasetype"), types);
  if (type.letter("typtype") == 'r') collect_types(draft, subtype_of(draft, oid), types);
  if (type.letter("typtype") == 'm')
    collect_types(draft, draft.catalogs.get("pg_range", oid, "rngmultitypid").oid("rngtypid"), types);
  for (const SystemRow& field : columns_of(draft.catalogs, type.oid("typrelid")))
    collect_types(draft, field.oid("atttypid"), types);
}

void check_columns(Draft& draft, const DraftTable& table, std::set<Oid>& types) {
  std::string cases;
  for (const DraftColumn& column : table.columns) {
    if (column.row.letter("attgenerated") != 0) continue;
    cases += fmt::format("    WHEN {} THEN {} IS NOT TRUE\n", string_sql(column.row.text("attname")),
                         column_fits_sql(draft, column.row));
    collect_types(draft, column.row.oid("atttypid"), types);
  }
  if (cases.empty()) return;
  draft.add(Draft::Section::kObjects,
            do_sql(fmt::format(
                "DECLARE changed text := (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute\n"
                "  WHERE attrelid = to_regclass({}) AND CASE attname\n{}  END);\n{}",
                lookup_sql(draft.name_of({catalog_oid::kRelation, table.oid()})), cases,
                block_if("changed IS NOT NULL",
                         fmt::format(
                             "RAISE EXCEPTION 'in %, the type of % has changed, and could alter the values: "
                             "extract the table into another schema', {}, changed;\n",
                             string_sql(table.label))))));
}

}  // namespace

// An enum takes a label as it is or not at all, and the rows may not have the one that is gone.
std::string check_type_sql(Draft& draft, Oid type) {
  const SystemRow& row = draft.catalogs.get("pg_type", type);
  const std::string fits = type_fits_sql(draft, row, found_type_sql(draft, type));
  if (fits.empty()) return {};
  return block_if(
      fmt::format("NOT ({})", fits),
      fmt::format(
          "RAISE {}', {};\n",
          row.letter("typtype") == 'e'
              ? "WARNING 'the type % has lost labels: if rows have them, extract into an empty database"
              : "EXCEPTION 'the type % has changed, and could alter the values: extract into an empty "
                "database",
          string_sql(name_label(draft.name_of({catalog_oid::kType, type})))));
}

void check_existing_tables(Draft& draft) {
  std::set<Oid> types;
  for (const auto& [oid, table] : draft.tables) {
    if (table.row.letter("relkind") != 'p') check_columns(draft, table, types);
  }
  for (const Oid type : types) {
    if (const std::string check = check_type_sql(draft, type); !check.empty())
      draft.add(Draft::Section::kObjects,
                do_sql(block_if(found_type_sql(draft, type) + " IS NOT NULL", check)));
  }
}

}  // namespace walsift
