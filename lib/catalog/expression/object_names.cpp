#include "catalog/expression/object_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "pg/expression/type_modifier.h"
#include "pg/sql_quoting.h"
#include "pg/types/array.h"
#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

constexpr std::string_view kSystemSchema = "pg_catalog";

// An operator cannot be quoted, so its name must be nothing else to the lexer.
const std::string& checked_symbol(const std::string& name) {
  if (name.empty() || name.find_first_not_of("+-*/<>=~!@#%^&|`?") != std::string::npos ||
      name.find("--") != std::string::npos || name.find("/*") != std::string::npos) {
    throw Unspellable(fmt::format("{} is no valid name for an operator", quoted_name(name)));
  }
  return name;
}

}  // namespace

ObjectNames ObjectNames::within_string() const {
  ObjectNames names = *this;
  names.within_string_ = true;
  return names;
}

std::string ObjectNames::quote(std::string_view name) const {
  if (within_string_) {
    const std::string quoted = quoted_name(name);
    return quoted.starts_with('"') ? quoted : '"' + quoted + '"';
  }
  Buffer out;
  append_sql_name(out, name);
  return std::string(out.text());
}

std::string ObjectNames::quote_string(std::string_view text) {
  Buffer out;
  append_sql_string(out, text);
  return std::string(out.text());
}

const SystemRow& ObjectNames::row(const NamedCatalog& catalog, Oid oid) {
  const SystemRow* const found = catalogs_.find(catalog.table, oid);
  if (found == nullptr) throw Unspellable(fmt::format("{} has no row with oid {}", catalog.table, raw(oid)));
  return *found;
}

const Type& ObjectNames::describe(Oid type) {
  row(kTypes, type);
  Provenance unused;
  return *types_.type(type, unused);  // the builder keeps it
}

const std::vector<Type::Field>* ObjectNames::fields(Oid type) {
  const Type& described = describe(type);
  return described.kind == TypeKind::kComposite ? &described.fields : nullptr;
}

bool ObjectNames::is_overloaded(const NamedCatalog& catalog, Oid oid) {
  const SystemRow& own = row(catalog, oid);
  const auto& neighbours =
      catalogs_.where(catalog.table, catalog.schema_column, own.oid(catalog.schema_column));
  return std::ranges::any_of(neighbours, [&](const SystemRow& other) {
    return other.oid() != oid && other.stored(catalog.name_column) == own.stored(catalog.name_column);
  });
}

void ObjectNames::use(Oid catalog, Oid oid) {
  if (!is_built_in(oid)) uses_.objects.insert({catalog, oid});
}

void ObjectNames::use_cast(Oid source, Oid target) {
  constexpr Oid kCasts{2605};
  for (const SystemRow& cast : catalogs_.where("pg_cast", "castsource", describe(source).base_oid)) {
    if (cast.oid("casttarget") == describe(target).base_oid) use(kCasts, cast.oid());
  }
}

std::string ObjectNames::schema_name(Oid oid) {
  const SystemRow* const found = catalogs_.find("pg_namespace", oid);
  if (found == nullptr) throw Unspellable(fmt::format("pg_namespace has no row with oid {}", raw(oid)));
  return found->text("nspname");
}

std::string ObjectNames::schema(Oid oid) {
  use(NamespaceRow::kOid, oid);
  return quote(schema_name(oid));
}

ObjectName ObjectNames::name_of(const NamedCatalog& catalog, Oid oid) {
  const SystemRow& object = row(catalog, oid);
  ObjectName name{schema_name(object.oid(catalog.schema_column)), object.text(catalog.name_column)};
  if (rename_ && !is_built_in(oid)) rename_({catalog.oid, oid}, name);
  return name;
}

std::string ObjectNames::qualified(const NamedCatalog& catalog, Oid oid) {
  use(catalog.oid, oid);
  const ObjectName name = name_of(catalog, oid);
  // After a dot, even a keyword needs no quotes.
  if (name.schema == kSystemSchema && quoted_name(name.name) == name.name)
    return name.schema + "." + name.name;
  return quote(name.schema) + "." + quote(name.name);
}

std::string ObjectNames::function(Oid oid) { return qualified(kFunctions, oid); }

std::string ObjectNames::qualified_operator(Oid oid) {
  use(kOperators.oid, oid);
  const ObjectName name = name_of(kOperators, oid);
  return quote(name.schema) + "." + checked_symbol(name.name);
}

std::string ObjectNames::operator_symbol(Oid oid) {
  use(kOperators.oid, oid);
  const ObjectName name = name_of(kOperators, oid);
  if (name.schema == kSystemSchema) return checked_symbol(name.name);
  return fmt::format("OPERATOR({})", qualified_operator(oid));
}

std::string ObjectNames::own_table(Oid relation) {
  uses_.columns.insert(0);
  return quote(name_of(kRelations, relation).name);
}

std::string ObjectNames::column(Oid relation, std::int32_t number) {
  constexpr int kTableOid = -6;  // the only system column that a table's expressions may use
  if (number == kTableOid) return "tableoid";
  const auto& columns = catalogs_.catalog().all<AttributeRow>();
  const auto found = columns.find({relation, static_cast<std::uint32_t>(number)});
  if (found == columns.end() || found->second.dropped) {
    throw Unspellable(fmt::format("it uses the column number {}, which the table lacks", number));
  }
  uses_.columns.insert(found->second.number);
  return quote(utf8(found->second.name));
}

std::string ObjectNames::output_parameter(Oid function, std::size_t index) {
  const SystemRow& procedure = row(kFunctions, function);
  if (!procedure.has("proargmodes")) return "";
  ArrayReader modes({1, 1}, to_bytes(procedure.stored("proargmodes")));
  const std::vector<std::string> names = procedure.texts("proargnames");
  for (std::size_t i = 0; i < std::min(modes.size(), names.size()); ++i) {
    const std::string_view mode = as_text(modes.next().bytes);
    if (mode != "i" && mode != "v" && index-- == 0) return names[i];
  }
  return "";
}

std::string ObjectNames::modifier(const SystemRow& type, std::int32_t typmod) {
  if (typmod < 0) return "";
  const Oid printer = type.oid("typmodout");
  const auto text = type_modifier(printer == Oid{} ? "" : row(kFunctions, printer).text("prosrc"), typmod);
  if (!text) {
    throw Unspellable(fmt::format("only the type {} itself can print its modifier {}",
                                  quoted_name(type.text("typname")), typmod));
  }
  return *text;
}

std::string ObjectNames::type(ResultType type) {
  const Type* described = &describe(type.oid);
  const bool is_array = described->kind == TypeKind::kArray && described->oid == described->base_oid;
  if (is_array) described = described->element.get();
  const std::string_view brackets = is_array ? "[]" : "";
  if (is_built_in(described->oid) && described->schema == kSystemSchema) {
    return fmt::format("{}{}", type_name(*described, type.typmod), brackets);
  }
  return fmt::format("{}{}{}", qualified(kTypes, described->oid),
                     modifier(row(kTypes, described->oid), type.typmod), brackets);
}

}  // namespace walsift
