// Names as the server prints them.
#pragma once

#include <string>
#include <string_view>

namespace walsift {

// As quote_ident() of that major: in double quotes unless it is plain and no keyword that SQL restricts.
std::string quote_identifier(std::string_view name, int major);

}  // namespace walsift
