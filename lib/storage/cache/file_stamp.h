// Tells a file of an archive from every other, and from itself after any change, without reading it.
#pragma once

#include <optional>

#include "storage/archive/listing.h"
#include "storage/cache/segment_cache.h"

namespace walsift {

// Nothing if the file is gone, or so new that a further change might leave its times as they are.
std::optional<CacheKey> stamp_of(const WalFile& file);

}  // namespace walsift
