#include "pg/keywords.h"

#include <algorithm>
#include <array>

#include "pg/types/quoted_name.h"

namespace walsift {
namespace {

struct KeywordsSince {
  int major;
  std::string_view words;  // each between spaces
};

// Those that pg_get_keywords() does not call unreserved.
constexpr auto kKeywords = std::to_array<KeywordsSince>({
    {12,
     " all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean"
     " both case cast char character check coalesce collate collation column concurrently constraint create"
     " cross current_catalog current_date current_role current_schema current_time current_timestamp"
     " current_user dec decimal default deferrable desc distinct do else end except exists extract false"
     " fetch float for foreign freeze from full grant greatest group grouping having ilike in initially"
     " inner inout int integer intersect interval into is isnull join lateral leading least left like limit"
     " localtime localtimestamp national natural nchar none not notnull null nullif numeric offset on only"
     " or order out outer overlaps overlay placing position precision primary real references returning"
     " right row select session_user setof similar smallint some substring symmetric table tablesample then"
     " time timestamp to trailing treat trim true union unique user using values varchar variadic verbose"
     " when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse"
     " xmlpi xmlroot xmlserialize xmltable "},
    {13, " normalize "},
    {16, " json_array json_arrayagg json_object json_objectagg system_user "},
    {17, " json json_exists json_query json_scalar json_serialize json_table json_value merge_action "},
});

}  // namespace

std::string quote_identifier(std::string_view name, int major) {
  std::string quoted = quoted_name(name);
  if (quoted.starts_with('"')) return quoted;
  const std::string word = ' ' + quoted + ' ';
  const bool is_keyword = std::ranges::any_of(kKeywords, [&](const KeywordsSince& each) {
    return each.major <= major && each.words.find(word) != std::string_view::npos;
  });
  return is_keyword ? '"' + quoted + '"' : quoted;
}

}  // namespace walsift
