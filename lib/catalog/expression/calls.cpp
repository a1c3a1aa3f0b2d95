// Functions and operators, and the keywords that stand for them.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "catalog/expression/constants.h"
#include "catalog/expression/sql_writer.h"

namespace walsift {
namespace {

// From 14 on, a call remembers that it was written with keywords. A digit stands for an argument, as does
// `s` for the first as a bare string and `k` for the second as a keyword, where they follow a `$`.
struct KeywordForm {
  std::string_view function;
  std::size_t arguments;
  std::string_view sql;
};

constexpr auto kKeywordForms = std::to_array<KeywordForm>({
    {"btrim", 1, "TRIM(BOTH FROM $1)"},
    {"btrim", 2, "TRIM(BOTH $2 FROM $1)"},
    {"extract", 2, "EXTRACT($s FROM $2)"},
    {"is_normalized", 1, "($1 IS NORMALIZED)"},
    {"is_normalized", 2, "($1 IS $k NORMALIZED)"},
    {"ltrim", 1, "TRIM(LEADING FROM $1)"},
    {"ltrim", 2, "TRIM(LEADING $2 FROM $1)"},
    {"normalize", 1, "NORMALIZE($1)"},
    {"normalize", 2, "NORMALIZE($1, $k)"},
    {"overlaps", 4, "(($1, $2) OVERLAPS ($3, $4))"},
    {"overlay", 3, "OVERLAY($1 PLACING $2 FROM $3)"},
    {"overlay", 4, "OVERLAY($1 PLACING $2 FROM $3 FOR $4)"},
    {"pg_collation_for", 1, "COLLATION FOR ($1)"},
    {"position", 2, "POSITION($2 IN $1)"},
    {"rtrim", 1, "TRIM(TRAILING FROM $1)"},
    {"rtrim", 2, "TRIM(TRAILING $2 FROM $1)"},
    {"substring", 2, "SUBSTRING($1 FROM $2)"},
    {"substring", 3, "SUBSTRING($1 FROM $2 FOR $3)"},
    {"system_user", 0, "SYSTEM_USER"},
    {"timezone", 1, "($1 AT LOCAL)"},
    {"timezone", 2, "($2 AT TIME ZONE $1)"},
    {"xmlexists", 2, "XMLEXISTS(($1) PASSING ($2))"},
});

std::string normal_form(const NodeTree& constant) {
  std::string form = constant_bytes(constant);
  if (form != "NFC" && form != "NFD" && form != "NFKC" && form != "NFKD") constant.refuse();
  return form;
}

}  // namespace

std::optional<std::string> SqlWriter::keyword_call(const NodeTree& node) {
  const NodeTree& list = node["args"];
  const std::string name = names_.row(ObjectNames::kFunctions, node["funcid"].oid()).text("proname");
  const auto* const form = std::ranges::find_if(kKeywordForms, [&](const KeywordForm& known) {
    return known.function == name && known.arguments == list.items().size();
  });
  if (form == kKeywordForms.end()) return std::nullopt;
  std::string sql;
  for (std::size_t i = 0; i < form->sql.size(); ++i) {
    if (form->sql[i] != '$') {
      sql += form->sql[i];
    } else if (const char place = form->sql[++i]; place == 's') {
      sql += untyped_constant(list.item(0), names_);
    } else {
      sql += place == 'k' ? normal_form(list.item(1))
                          : coerced(list.item(static_cast<std::size_t>(place - '1')));
    }
  }
  return sql;
}

std::string SqlWriter::call(const NodeTree& node) {
  const Oid function = node["funcid"].oid();
  if (written_as(node["funcformat"]) == WrittenAs::kKeywords && is_built_in(function)) {
    if (auto sql = keyword_call(node)) return std::move(*sql);
  }
  Words words = arguments(node["args"]);
  if (node["funcvariadic"].flag() && !words.empty()) words.back().insert(0, "VARIADIC ");
  return names_.function(function) + "(" + joined(words) + ")";
}

std::string SqlWriter::named_argument(const NodeTree& node) {
  return names_.quote(names_.utf8(node["name"].text())) + " => " + argument(node["arg"]);
}

std::string SqlWriter::session_value(const NodeTree& node) {
  // Each that takes a precision comes twice.
  static constexpr auto kKeywords = std::to_array<std::string_view>(
      {"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_TIMESTAMP", "LOCALTIME",
       "LOCALTIME", "LOCALTIMESTAMP", "LOCALTIMESTAMP", "CURRENT_ROLE", "CURRENT_USER", "USER",
       "SESSION_USER", "CURRENT_CATALOG", "CURRENT_SCHEMA"});
  const std::string_view keyword = node["op"].pick(kKeywords);
  const std::int32_t precision = node["typmod"].integer();
  return precision < 0 ? std::string(keyword) : fmt::format("{}({})", keyword, precision);
}

std::string SqlWriter::coalesce(const NodeTree& node) {
  return "COALESCE(" + joined(arguments(node["args"])) + ")";
}

std::string SqlWriter::extreme(const NodeTree& node) {
  static constexpr auto kNames = std::to_array<std::string_view>({"GREATEST", "LEAST"});
  return fmt::format("{}({})", node["op"].pick(kNames), joined(arguments(node["args"])));
}

// Two rows that are written out would be compared member by member.
std::string SqlWriter::infix(const NodeTree& operands, std::string_view symbol) {
  const NodeTree& left = operands.item(0);
  const NodeTree& right = operands.item(1);
  const bool rows = left.is("ROWEXPR") && right.is("ROWEXPR") && left["row_typeid"].oid() == kRecordOid;
  return fmt::format("({} {} {})", rows ? sealed(left, row(left)) : argument(left), symbol, argument(right));
}

std::string SqlWriter::operation(const NodeTree& node) {
  const Oid oid = node["opno"].oid();
  const NodeTree& operands = node["args"];
  std::string symbol = names_.operator_symbol(oid);
  const char kind = names_.row(ObjectNames::kOperators, oid).letter("oprkind");
  if (operands.items().size() != (kind == 'b' ? 2U : 1U)) operands.refuse();
  if (kind == 'b') return infix(operands, symbol);
  const NodeTree& operand = operands.item(0);
  if (kind == 'r') return fmt::format("({} {})", argument(operand), symbol);  // postfix, up to 13
  // The grammar makes a negative number of a minus before digits.
  if (symbol == "-" && operand.is("CONST")) symbol = "OPERATOR(pg_catalog.-)";
  return fmt::format("({} {})", symbol, argument(operand));
}

std::string SqlWriter::quantified(const NodeTree& node) {
  const NodeTree& operands = node["args"];
  return fmt::format("({} {} {} ({}))", argument(operands.item(0)),
                     names_.operator_symbol(node["opno"].oid()), node["useOr"].flag() ? "ANY" : "ALL",
                     argument(operands.item(1)));
}

std::string SqlWriter::row_comparison(const NodeTree& node) {
  const std::string symbol = names_.operator_symbol(node["opnos"].item(0).oid());
  for (const NodeTree& other : node["opnos"].items()) {
    if (names_.operator_symbol(other.oid()) != symbol) {
      throw Unspellable("it compares rows with operators of different schemas, which SQL cannot name");
    }
  }
  const auto side = [&](const NodeTree& members) {
    Words words;
    for (const NodeTree& member : members.items()) words.push_back(row_member(member, argument(member)));
    return joined(words);
  };
  return fmt::format("(ROW({}) {} ROW({}))", side(node["largs"]), symbol, side(node["rargs"]));
}

// These forms look for `=` on the search path, and would quietly settle for another one.
void SqlWriter::require_system_equality(const NodeTree& comparison, std::string_view syntax) {
  const std::string symbol = names_.operator_symbol(comparison["opno"].oid());
  if (symbol != "=") {
    throw Unspellable(fmt::format("its {} compares with {}, which that syntax cannot name", syntax, symbol));
  }
}

std::string SqlWriter::distinct(const NodeTree& node) {
  require_system_equality(node, "IS DISTINCT FROM");
  return infix(node["args"], "IS DISTINCT FROM");
}

std::string SqlWriter::null_if(const NodeTree& node) {
  require_system_equality(node, "NULLIF");
  return "NULLIF(" + joined(arguments(node["args"])) + ")";
}

}  // namespace walsift
