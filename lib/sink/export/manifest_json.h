// The manifest and its journal as JSON.
#pragma once

#include <string>
#include <string_view>

#include "sink/export/manifest.h"

namespace walsift {

std::string manifest_json(const Manifest& manifest);
std::string update_json(const ManifestUpdate& update);  // one line
std::string entry_json(const Entry& entry);

// These throw an Error without a place. What they return names no path outside the export.
Manifest parse_manifest(std::string_view json);
ManifestUpdate parse_update(std::string_view json);

}  // namespace walsift
