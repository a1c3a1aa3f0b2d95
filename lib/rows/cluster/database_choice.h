// Which databases of a cluster a run is about, by their names.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rows/filter/wildcard.h"

namespace walsift {

class DatabaseChoice {
 public:
  // For a command that takes every database when it is given no name.
  static DatabaseChoice by_default();

  // A name as it is stored, in which * and ? are wildcards unless a backslash stands before them.
  void add(std::string_view text);

  // The name, if just one was given and it has no wildcard.
  std::optional<std::string> only_name() const;
  // Whether it may mean several databases, even if it matches only one.
  bool spans_databases() const { return !patterns_.empty() && !only_name(); }
  bool is_default() const { return is_default_; }

  // An empty `name` is one that is not known, so any wildcard may match it.
  bool matches(std::string_view name) const;
  const std::vector<Wildcard>& patterns() const { return patterns_; }

 private:
  std::vector<Wildcard> patterns_;
  bool is_default_ = false;
};

// The text that chooses just this name.
std::string literal_database_pattern(std::string_view name);

}  // namespace walsift
