// The modifiers of types that users and extensions make.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace walsift {

// Such as "(3)" or "(Point,4326)", for a typmod that is not negative. `printer` is the C function behind the
// type's typmodout, or empty if it has none. Nothing if that function or this value is not known.
std::optional<std::string> type_modifier(std::string_view printer, std::int32_t typmod);

}  // namespace walsift
