// Until the definitions are written: the targets of the rows, and nothing else.

#include "catalog/definition/definitions.h"
#include "catalog/table_builder.h"
#include "pg/sql_quoting.h"

namespace walsift {

Definitions define_tables(SystemCatalogs& catalogs, const DefinitionOptions& options) {
  Definitions definitions;
  if (!options.data_only) definitions.shortfalls.emplace_back("the script has no definitions");
  TableBuilder builder(catalogs.catalog());
  for (const WantedTable& wanted : options.tables) {
    const Table& table = *builder.table(wanted.oid)->table;
    Buffer name;
    append_sql_name(name, options.into.empty() ? table.schema : options.into);
    name.append('.');
    append_sql_name(name, table.name);
    CopyTarget& target = definitions.targets[wanted.oid] = {std::string(name.text())};
    for (const Column& column : table.columns) {
      if (!column.generated && (!wanted.columns || std::ranges::count(*wanted.columns, column.number) > 0))
        target.columns.push_back(column.number);
    }
  }
  return definitions;
}

}  // namespace walsift
