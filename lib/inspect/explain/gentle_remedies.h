// The remedies that lose no data.
#pragma once

#include <string_view>

// Errors that can be mended with no loss, so that skipping a transaction is no remedy. Null for any other.

namespace walsift {

// What a subscriber or its publisher lacks, and later changes would lack too.
const char* setup_remedy(std::string_view message);
// What has nothing to do with the change: a lock, a limit, a disk.
const char* hindrance_remedy(std::string_view message);

}  // namespace walsift
