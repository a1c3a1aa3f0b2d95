#include "pg/expression/type_modifier.h"

#include <fmt/core.h>

#include "pg/types/numeric.h"
#include "pg/types/postgis.h"

namespace walsift {

std::optional<std::string> type_modifier(std::string_view printer, std::int32_t typmod) {
  constexpr int kHeaderSize = 4;  // which the length of a string type counts
  if (printer.empty() || printer == "bittypmodout" || printer == "varbittypmodout") {
    return fmt::format("({})", typmod);
  }
  if ((printer == "varchartypmodout" || printer == "bpchartypmodout") && typmod > kHeaderSize) {
    return fmt::format("({})", typmod - kHeaderSize);
  }
  if (const auto limits = printer == "numerictypmodout" ? numeric_limits(typmod) : std::nullopt) {
    return fmt::format("({},{})", limits->precision, limits->scale);
  }
  return printer == "postgis_typmod_out" ? SpatialModifier(typmod).text() : std::nullopt;
}

}  // namespace walsift
