// PostgreSQL's three compressions: pglz, lz4 and zstd.
#pragma once

#include <span>

#include "base/bytes.h"

namespace walsift {

// How PostgreSQL compresses page images and values.
enum class Compression : std::uint8_t { kNone, kPglz, kLz4, kZstd };

// Fills `out` exactly, or throws.
void decompress(Compression method, Bytes compressed, std::span<std::uint8_t> out);

}  // namespace walsift
