#include "sink/clickhouse/sql_reading.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.h"
#include "sink/clickhouse/sql.h"

namespace walsift::sql {
namespace {

using Kind = Token::Kind;

// ClickHouse does not quote a name for being a keyword, so the two are told apart by their place: a word that
// follows an operand is a keyword, and of the others only these are.
constexpr auto kLeadingKeywords = std::to_array<std::string_view>(
    {"SELECT", "DISTINCT", "CHECK", "ASSUME", "NOT", "IN", "LIKE", "ILIKE", "BY", "KEY", "DISK", "VOLUME"});

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool is_quote(char c) { return is_one_of(c, "'`\""); }
bool is_number_start(char c) { return c >= '0' && c <= '9'; }
bool is_word_part(char c) {
  return is_number_start(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

std::size_t token_size(std::string_view rest) {
  std::size_t size = 1;
  if (is_quote(rest[0])) {
    while (size < rest.size() && rest[size] != rest[0]) size += rest[size] == '\\' ? 2U : 1U;
    return std::min(size + 1, rest.size());
  }
  while (is_word_part(rest[0]) && size < rest.size() && is_word_part(rest[size])) ++size;
  return size;
}

Kind kind_of(std::string_view token, std::string_view previous, bool follows_operand, bool is_called) {
  if (token[0] == '`' || token[0] == '"') return Kind::kName;
  if (!is_word_part(token[0]) || is_number_start(token[0])) return Kind::kOther;
  if (follows_operand || std::ranges::count(kLeadingKeywords, token) > 0) return Kind::kKeyword;
  return is_called || previous == "." || previous == "TYPE" ? Kind::kOther : Kind::kName;
}

std::size_t offset_of(const Token& token, std::string_view text) {
  return static_cast<std::size_t>(token.text.data() - text.data());
}

}  // namespace

std::vector<Token> tokens(std::string_view text) {
  std::vector<Token> found;
  bool follows_operand = false;
  int depth = 0;
  for (std::string_view rest = trim(text); !rest.empty(); rest = trim(rest)) {
    const std::string_view token = rest.substr(0, token_size(rest));
    rest.remove_prefix(token.size());
    const Kind kind =
        kind_of(token, found.empty() ? "" : found.back().text, follows_operand, rest.starts_with('('));
    const bool closes = is_one_of(token[0], ")]}");
    if (closes) --depth;
    found.push_back({kind, token, depth});
    if (is_one_of(token[0], "([{")) ++depth;
    follows_operand = kind != Kind::kKeyword && (closes || is_quote(token[0]) || is_word_part(token[0]));
  }
  return found;
}

std::string unquoted(std::string_view token) {
  if (token.size() < 2 || !is_quote(token[0])) return std::string(token);
  constexpr std::string_view kEscapes = "bfnrt0", kEscaped("\b\f\n\r\t\0", 6);
  std::string text;
  for (std::size_t i = 1; i + 1 < token.size(); ++i) {
    if (token[i] != '\\') {
      text += token[i];
    } else if (const std::size_t known = kEscapes.find(token[++i]); known != std::string_view::npos) {
      text += kEscaped[known];
    } else if (token[i] == 'x' && i + 3 < token.size()) {
      std::uint8_t byte = 0;
      std::from_chars(&token[i + 1], &token[i + 3], byte, 16);
      text += static_cast<char>(byte);
      i += 2;
    } else {
      text += token[i];
    }
  }
  return text;
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items;
  std::size_t begin = 0;
  for (const Token& token : tokens(text)) {
    if (token.depth != 0 || token.text != ",") continue;
    items.emplace_back(trim(text.substr(begin, offset_of(token, text) - begin)));
    begin = offset_of(token, text) + 1;
  }
  if (!trim(text).empty()) items.emplace_back(trim(text.substr(begin)));
  return items;
}

Clauses split_clauses(std::string_view text, std::span<const std::string_view> keywords) {
  Clauses clauses;
  std::string current;
  std::size_t begin = 0;
  for (const Token& token : tokens(text)) {
    const std::size_t at = offset_of(token, text);
    if (token.depth != 0 || token.kind != Kind::kKeyword || at < begin) continue;
    const auto keyword = std::ranges::find_if(keywords, [&](std::string_view words) {
      return words.substr(0, words.find(' ')) == token.text && text.substr(at).starts_with(words);
    });
    if (keyword == keywords.end()) continue;
    clauses[current] = trim(text.substr(begin, at - begin));
    current = *keyword;
    begin = at + keyword->size();
  }
  clauses[current] = trim(text.substr(begin));
  return clauses;
}

std::set<std::string> names_in(std::string_view expression) {
  std::set<std::string> names;
  for (const Token& token : tokens(expression)) {
    if (token.kind == Kind::kName) names.insert(unquoted(token.text));
  }
  return names;
}

std::string renamed(std::string_view expression, const std::map<std::string, std::string>& names) {
  std::string result;
  std::size_t copied = 0;
  for (const Token& token : tokens(expression)) {
    const auto found = token.kind == Kind::kName ? names.find(unquoted(token.text)) : names.end();
    if (found == names.end() || found->first == found->second) continue;
    result.append(expression.substr(copied, offset_of(token, expression) - copied))
        .append(name(found->second));
    copied = offset_of(token, expression) + token.text.size();
  }
  return result.append(expression.substr(copied));
}

}  // namespace walsift::sql
