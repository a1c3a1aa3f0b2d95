// Designs for a database that begins with the names to which migrations have brought the others.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "sink/columnar/design.h"
#include "sink/export/design_ties.h"

namespace walsift {

// `designs`, with the later names from the exports in a folder of several databases.
std::shared_ptr<const Designs> with_later_names(Designs designs, const std::string& folder,
                                                bool for_new_database);

// A table as its export is to begin.
struct DesignedTable {
  const Table* root;
  DesignTies ties;
  Layout layout;
};

// Throws if a new database lacks what the others hash, and has something that may be it under another name.
void check_later_hashes(const Designs& designs, std::span<const DesignedTable> tables);

}  // namespace walsift
