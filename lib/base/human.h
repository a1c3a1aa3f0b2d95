// Sizes, counts and names as people read and type them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace walsift {

// Quantities as people read and type them. As in PostgreSQL, a kB is 1024 bytes.

std::string size_text(std::uint64_t bytes);   // "512 bytes", "1.5 MB", "120 GB"
std::string count_text(std::uint64_t count);  // "1,234,567"
// "1 row", "1,200 rows". The default plural adds an s.
std::string count_text(std::uint64_t count, std::string_view noun, std::string_view plural = {});
std::string duration_text(double seconds);  // "35 ms", "4.2 s", "3 min 20 s", "2 h 5 min"

// "512MB", "2 GiB", "1.5g", or a number of bytes.
std::optional<std::uint64_t> parse_size(std::string_view text);

// The candidate that `typed` most likely was meant to be, if any is close.
std::optional<std::string> nearest_name(std::string_view typed, std::span<const std::string> candidates);

}  // namespace walsift
