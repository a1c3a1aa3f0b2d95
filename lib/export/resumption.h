#pragma once

#include "export/export.h"

namespace walsift {

ExportSettings settings_of(const ExportOptions& options);

// What a run must do before it can go on with an export.
struct Resumption {
  bool settings_change = false;
  std::vector<std::string> load;  // table entries whose tables need an initial load
};

// Throws if the options, the cluster or the timeline do not continue what the manifest lists.
Resumption plan_resumption(const Manifest& manifest, const ExportOptions& options, const Archive& archive);

}  // namespace walsift
