// Table entries that differ from those of the last run.
#pragma once

#include "rows/filter/table_filter.h"
#include "sink/export/manifest.h"

namespace walsift {

// Those of the entries that the export has; see rows/succession.h.
Bindings saved_legacies(const Manifest& manifest);

// The filter's selection, with the hold that its entries have on the export's tables.
Selection export_selection(const TableFilter& filter, const Manifest& manifest);

// The entries of an export, once those that were only spelt anew have their new spelling, and those
// that were given up and held no table are gone.
struct Respelling {
  std::vector<std::string> entries;  // sorted
  std::vector<BoundTable> bindings;  // of the tables that this concerns
};

// After a rename, the user or a newer snapshot may name the same tables and columns in other words.
// `position` has the tables at the export's position, as the entries in `now` bind them.
Respelling find_respelling(const Manifest& manifest, const std::vector<std::string>& now,
                           const DecodeStart& position);

}  // namespace walsift
