// The cache's folder. Each entry is a file, named by a hash of its key and put in place by a rename, so runs
// need no lock. Nothing is synced, since the checksum shows what a crash has torn:
//   | key's length : 4 | key | content | CRC-32C of all before : 4 |
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace walsift {

// Nothing if the entry is missing, damaged, unreadable or another user's.
std::optional<std::string> read_cache_entry(const std::string& folder, std::string_view key);

// Does nothing if it cannot. The entries that were used longest ago go, so that the rest fit `limit` bytes.
void write_cache_entry(const std::string& folder, std::string_view key, std::string_view content,
                       std::uint64_t limit);

}  // namespace walsift
