// Whole numbers from JSON, with their range checked.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace walsift {

// nlohmann/json casts any number to the type that is asked for, and so rounds or wraps it.
// Throws an Error with no place.
template <class T, class Json>
T whole_number(const Json& json) {
  if constexpr (std::is_enum_v<T>) {
    return T{whole_number<std::underlying_type_t<T>>(json)};
  } else {
    const bool fits = json.is_number_unsigned()
                          ? std::in_range<T>(json.template get<std::uint64_t>())
                          : json.is_number_integer() && std::in_range<T>(json.template get<std::int64_t>());
    if (fits) return json.template get<T>();
    throw Error(fmt::format("{:.40} is not a whole number from {} to {}", json.dump(),
                            std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  }
}

}  // namespace walsift
