#pragma once

#include <set>
#include <span>
#include <string>

#include "catalog/publication.h"
#include "rows/decode.h"

namespace walsift {

// What `--publication` asks for.
struct Published {
  std::vector<Publication> publications;
  // Schema and name of what a publication of all tables leaves out: materialized views and unlogged tables.
  std::set<std::pair<std::string, std::string>> unpublishable;
};

// Throws UsageError if the snapshot lacks one of them.
Published read_publications(const SourceOptions& source, std::span<const std::string> names);

}  // namespace walsift
