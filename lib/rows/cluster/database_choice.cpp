#include "rows/cluster/database_choice.h"

#include <algorithm>

namespace walsift {

DatabaseChoice DatabaseChoice::by_default() {
  DatabaseChoice choice;
  choice.add("*");
  choice.is_default_ = true;
  return choice;
}

void DatabaseChoice::add(std::string_view text) {
  Wildcard pattern;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '*') {
      pattern.add_any_text();
    } else if (text.front() == '?') {
      pattern.add_any_character();
    } else {
      if (text.starts_with("\\*") || text.starts_with("\\?")) text.remove_prefix(1);
      pattern.add_literal(text.front());
    }
  }
  if (std::ranges::find(patterns_, pattern) == patterns_.end()) patterns_.push_back(std::move(pattern));
}

std::optional<std::string> DatabaseChoice::only_name() const {
  if (patterns_.size() != 1 || !patterns_.front().is_literal()) return std::nullopt;
  return patterns_.front().text();
}

bool DatabaseChoice::matches(std::string_view name) const {
  return std::ranges::any_of(patterns_, [name](const Wildcard& pattern) {
    return name.empty() ? !pattern.is_literal() : pattern.matches(name);
  });
}

std::string literal_database_pattern(std::string_view name) {
  std::string text;
  for (const char c : name) {
    if (c == '*' || c == '?') text += '\\';
    text += c;
  }
  return text;
}

}  // namespace walsift
