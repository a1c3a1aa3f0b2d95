#include "sink/text/script/options.h"

#include <fmt/format.h>

#include <vector>

#include "base/human.h"

namespace walsift {

ChangeCounts& ChangeCounts::operator+=(const ChangeCounts& other) {
  inserted += other.inserted;
  updated += other.updated;
  deleted += other.deleted;
  truncated += other.truncated;
  narrowed += other.narrowed;
  return *this;
}

std::string ChangeCounts::text() const {
  std::vector<std::string> parts;
  const auto add = [&](std::uint64_t count, std::string_view words) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count_text(count), words));
  };
  if (truncated > 0) parts.emplace_back("truncated");
  add(inserted, "inserted");
  add(updated, "updated");
  add(narrowed, "updated in other columns");
  add(deleted, "deleted");
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace walsift
