#include "sink/clickhouse/design_expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "sink/clickhouse/sql_reading.h"
#include "sink/clickhouse/ttl_rules.h"

namespace walsift {
namespace {

using TokenKind = sql::Token::Kind;

// Where an operand may begin, these are no columns.
constexpr auto kOperandWords =
    std::to_array<std::string_view>({"interval", "null", "true", "false", "case", "when", "nan", "inf"});
// ClickHouse prints these in capitals, which is how they are told from names.
constexpr auto kLeadingWords = std::to_array<std::string_view>({"not", "distinct"});
constexpr auto kWordsAfterKeywords =
    std::to_array<std::string_view>({"in", "like", "ilike", "by", "disk", "volume"});

constexpr auto kIntervalUnits =
    std::to_array<std::string_view>({"second", "minute", "hour", "day", "week", "month", "quarter", "year"});

bool is_among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::count(words, to_lower(word)) > 0;
}

void check_one_clause(std::string_view text) {
  const auto refuse = [&](std::string_view why) { throw UsageError(fmt::format("\"{}\" {}", text, why)); };
  int depth = 0;
  for (const sql::Token& token : sql::tokens(text)) {
    const char first = token.text.front();
    const std::string_view rest(token.text.begin(), text.end());
    depth += static_cast<int>(first == '(' || first == '[') - static_cast<int>(first == ')' || first == ']');
    if (depth < 0) refuse("closes a bracket that is not open");
    if (first == ';' || first == '#' || rest.starts_with("--") || rest.starts_with("/*"))
      refuse("must be one expression, with no semicolon or comment");
    if ((first == '\'' || first == '"' || first == '`') &&
        (token.text.size() < 2 || token.text.back() != first))
      refuse("lacks a closing quote");
  }
  if (depth != 0) refuse("lacks a closing bracket");
}

// A keyword cannot be told from a name after another keyword, so these go as in ClickHouse's own spelling:
// INTERVAL 2 YEAR is toIntervalYear(2), and DELETE, which a TTL does anyway, is left out.
std::string with_fewer_keywords(std::string text) {
  const std::vector<sql::Token> tokens = sql::tokens(text);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const auto at = static_cast<std::size_t>(tokens[i].text.data() - text.data());
    const std::string word = to_lower(tokens[i].text);
    if (word == "delete" && tokens[i].kind == TokenKind::kKeyword)
      return with_fewer_keywords(text.erase(at, word.size()));
    if (word != "interval" || i + 2 >= tokens.size()) continue;
    std::string unit = to_lower(tokens[i + 2].text);
    if (unit.ends_with('s')) unit.pop_back();
    if (!is_among(kIntervalUnits, unit)) continue;
    unit[0] = static_cast<char>(unit[0] - 'a' + 'A');
    const auto size = static_cast<std::size_t>(tokens[i + 2].text.end() - tokens[i].text.begin());
    return with_fewer_keywords(
        text.replace(at, size, fmt::format("toInterval{}({})", unit, tokens[i + 1].text)));
  }
  return text;
}

// Each word that becomes a keyword changes how those after it are read.
std::string with_keywords_in_capitals(std::string text) {
  for (std::size_t i = 0; i < sql::tokens(text).size(); ++i) {
    const std::vector<sql::Token> tokens = sql::tokens(text);
    const sql::Token& token = tokens[i];
    const std::string_view previous = i > 0 ? tokens[i - 1].text : "";
    const bool completes = previous == "NOT" || previous == "GROUP" || previous == "TO";
    if (token.kind != TokenKind::kKeyword && !is_among(kLeadingWords, token.text) &&
        !(completes && is_among(kWordsAfterKeywords, token.text)))
      continue;
    const auto at = static_cast<std::size_t>(token.text.data() - text.data());
    for (char& c : std::span(text).subspan(at, token.text.size())) {
      if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
    }
  }
  return text;
}

}  // namespace

DesignExpression read_design_expression(std::string_view text) {
  check_one_clause(text);
  DesignExpression expression{
      with_keywords_in_capitals(std::string(trim(with_fewer_keywords(std::string(text)))))};
  const std::vector<sql::Token> tokens = sql::tokens(expression.text);
  std::set<std::string> names, variables;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view previous = i > 0 ? tokens[i - 1].text : "";
    const std::string_view rest = trim({tokens[i].text.end(), std::string_view(expression.text).end()});
    if (tokens[i].kind != TokenKind::kName || is_among(kOperandWords, tokens[i].text) || previous == "AS" ||
        previous == ":" || rest.starts_with("FROM ") || rest.starts_with('('))
      continue;
    (rest.starts_with("->") ? variables : names).insert(sql::unquoted(tokens[i].text));
  }
  std::ranges::set_difference(names, variables, std::back_inserter(expression.names));
  return expression;
}

DesignExpression read_design_ttl(std::string_view text) {
  DesignExpression ttl = read_design_expression(text);
  ttl.hazard = inherent_ttl_hazard(ttl.text);
  std::set<std::string> expiring;
  for (const TtlRule& rule : ttl_rules(ttl.text)) {
    if (!rule.deletes) continue;
    for (const std::string& name : read_design_expression(rule.text).names) expiring.insert(name);
  }
  ttl.expiring.assign(expiring.begin(), expiring.end());
  return ttl;
}

}  // namespace walsift
