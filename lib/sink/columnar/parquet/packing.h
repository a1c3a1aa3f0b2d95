// Parquet's encodings of integers.
#pragma once

#include <span>

#include "base/buffer.h"

namespace walsift::parquet {

// `width` bits of each value, lowest first, padded to a whole number of 8 values.
void append_bits(Buffer& out, Bytes values, unsigned width);

// Repetition or definition levels: a 4-byte size, then the RLE/bit-packed hybrid.
void append_levels(Buffer& out, Bytes levels, unsigned width);

// DELTA_BINARY_PACKED.
void append_deltas(Buffer& out, std::span<const std::int32_t> values);
void append_deltas(Buffer& out, std::span<const std::int64_t> values);

}  // namespace walsift::parquet
