#include "sink/export/scratch_tables.h"

#include <charconv>

#include "base/ascii.h"
#include "catalog/system_rows.h"

namespace walsift {
namespace {

bool is_named_after_a_table(std::string_view name, std::string_view prefix) {
  std::uint32_t oid = 0;
  if (!consume(name, prefix)) return false;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), oid);
  return error == std::errc{} && end == name.end() && Oid{oid} >= kFirstUserOid;
}

}  // namespace

bool is_repack_table(const Table& table) {
  return table.schema == "repack" && table.kind == 'r' && !table.parent &&
         (is_named_after_a_table(table.name, "log_") || is_named_after_a_table(table.name, "table_"));
}

bool may_be_squeeze_table(const Table& table) {
  return table.kind != 'p' && !table.parent && is_named_after_a_table(table.name, "tmp_");
}

}  // namespace walsift
