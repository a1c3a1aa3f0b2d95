// The CRC-32C checksum.
#pragma once

#include "base/bytes.h"

namespace walsift {

// The CRC-32C of `first` followed by `second`, with the processor's own instruction where it has one.
std::uint32_t crc32c(Bytes first, Bytes second = {});

// The CRC-32C of the bytes that gave `crc`, followed by `more`. That of no bytes is 0.
std::uint32_t extend_crc32c(std::uint32_t crc, Bytes more);

// What `crc32c` does on other processors.
std::uint32_t portable_crc32c(Bytes first, Bytes second = {});

}  // namespace walsift
