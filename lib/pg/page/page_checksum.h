// The checksum of data pages.
#pragma once

#include "base/bytes.h"

namespace walsift {

// What pd_checksum of the page must be, where data checksums are on.
std::uint16_t page_checksum(Bytes page, std::uint32_t block);

}  // namespace walsift
