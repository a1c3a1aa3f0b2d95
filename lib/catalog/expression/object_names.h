// The names of the objects that one piece of SQL uses, and the record of that use.
#pragma once

#include "catalog/definition/system_catalogs.h"
#include "catalog/expression/speller.h"
#include "catalog/type_builder.h"
#include "pg/expression/nodes.h"

namespace walsift {

// A catalog whose rows have a name and a schema.
struct NamedCatalog {
  std::string_view table;
  Oid oid;
  std::string_view name_column, schema_column;
};

// Borrows all that it is given. Names come quoted, and an object that the catalogs lack is Unspellable.
class ObjectNames {
 public:
  static constexpr NamedCatalog kRelations{"pg_class", Oid{1259}, "relname", "relnamespace"};
  static constexpr NamedCatalog kTypes{"pg_type", Oid{1247}, "typname", "typnamespace"};
  static constexpr NamedCatalog kFunctions{"pg_proc", Oid{1255}, "proname", "pronamespace"};
  static constexpr NamedCatalog kOperators{"pg_operator", Oid{2617}, "oprname", "oprnamespace"};
  static constexpr NamedCatalog kCollations{"pg_collation", Oid{3456}, "collname", "collnamespace"};
  static constexpr NamedCatalog kSearchConfigurations{"pg_ts_config", Oid{3602}, "cfgname", "cfgnamespace"};
  static constexpr NamedCatalog kSearchDictionaries{"pg_ts_dict", Oid{3600}, "dictname", "dictnamespace"};

  ObjectNames(SystemCatalogs& catalogs, TypeBuilder& types, const Speller::Rename& rename, Uses& uses)
      : catalogs_(catalogs), types_(types), rename_(rename), uses_(uses) {}

  // For the text of a regclass or the like, in which U&"..." means nothing.
  ObjectNames within_string() const;

  std::string quote(std::string_view name) const;
  static std::string quote_string(std::string_view text);

  std::string qualified(const NamedCatalog& catalog, Oid oid);
  std::string schema(Oid oid);
  std::string type(ResultType type);
  std::string function(Oid oid);
  // `schema.+`, as a regoper has it.
  std::string qualified_operator(Oid oid);
  // As it stands between operands.
  std::string operator_symbol(Oid oid);
  // The name by which a table's own expressions call it.
  std::string own_table(Oid relation);
  std::string column(Oid relation, std::int32_t number);
  // Of the record that a function returns, counted from 0. Not quoted, and empty if there is none.
  std::string output_parameter(Oid function, std::size_t index);
  // Notes a cast that a user or an extension made.
  void use_cast(Oid source, Oid target);
  void use(Oid catalog, Oid oid);

  // The columns of a composite type or of a domain over one, else nothing.
  const std::vector<Type::Field>* fields(Oid type);
  const Type& describe(Oid type);
  const SystemRow& row(const NamedCatalog& catalog, Oid oid);
  // Whether another function or operator of its schema has its name.
  bool is_overloaded(const NamedCatalog& catalog, Oid oid);
  std::string utf8(std::string_view text) const { return types_.utf8(text); }

 private:
  ObjectName name_of(const NamedCatalog& catalog, Oid oid);
  std::string schema_name(Oid oid);
  std::string modifier(const SystemRow& type, std::int32_t typmod);

  SystemCatalogs& catalogs_;
  TypeBuilder& types_;
  const Speller::Rename& rename_;
  Uses& uses_;
  bool within_string_ = false;
};

}  // namespace walsift
