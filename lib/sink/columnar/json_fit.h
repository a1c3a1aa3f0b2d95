// What ClickHouse's JSON type makes of a document.
#pragma once

#include <cstdint>
#include <string_view>

namespace walsift {

enum class JsonFit : std::uint8_t {
  kExact,    // but for spaces and the order of keys
  kChanged,  // it drops nulls and empty objects, nests dotted keys, and respells numbers and dates
  kRefused,  // no object, a path twice, a number beyond 64 bits, or too deep
};

// In doubt, it says the worse.
JsonFit json_fit(std::string_view text);

}  // namespace walsift
