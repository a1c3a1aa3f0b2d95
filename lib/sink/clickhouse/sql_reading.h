// Reads ClickHouse's SQL.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Takes apart SQL that ClickHouse has printed: one line, no comments, keywords in capitals.
namespace walsift::sql {

struct Token {
  enum class Kind : std::uint8_t { kName, kKeyword, kOther };  // a function's name is "other"

  Kind kind;
  std::string_view text;
  int depth;  // of brackets; a bracket itself is outside
};

// `text` must begin where an expression can.
std::vector<Token> tokens(std::string_view text);

// A name or a string, without its quotes and escapes.
std::string unquoted(std::string_view token);

// At the commas outside brackets.
std::vector<std::string> split_list(std::string_view text);

// What follows each of the `keywords` outside brackets. What precedes them all is under "".
using Clauses = std::map<std::string, std::string, std::less<>>;
Clauses split_clauses(std::string_view text, std::span<const std::string_view> keywords);

std::set<std::string> names_in(std::string_view expression);
std::string renamed(std::string_view expression, const std::map<std::string, std::string>& names);

}  // namespace walsift::sql
