// Which cluster a source belongs to.
#pragma once

#include <cstdint>
#include <optional>

#include "rows/decode.h"

namespace walsift {

// The system identifier of the snapshot, or else of the backup. Nothing if there is neither.
std::optional<std::uint64_t> cluster_of(const SourceOptions& source);

}  // namespace walsift
