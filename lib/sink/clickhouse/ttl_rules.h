// The rules of a TTL, and whether they can bring an older version of a row back.
//
// ClickHouse deletes from each part by itself. So a version that expires before it has been merged with an
// older one of the same identity leaves that one in sight.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace walsift {

struct TtlRule {
  std::string text, moment, condition;
  bool deletes = false, groups = false;

  // Whether its condition rules out every row with `_is_deleted`.
  bool spares_markers() const;
  // Whether it chooses deleted rows as such, and so not the versions that they hide.
  bool picks_markers() const;
};

std::vector<TtlRule> ttl_rules(std::string_view ttl);

// Why it is unsafe even if all the source's columns that it reads are part of a row's identity; or empty.
std::string inherent_ttl_hazard(std::string_view ttl);

}  // namespace walsift
