#include "pg/expression/type_modifier.h"

#include <fmt/core.h>

#include <array>

#include "pg/types/numeric.h"

namespace walsift {
namespace {

// From the lowest bit: | has M | has Z | 6 bits of shape | 20 bits of SRID, which is 0 for none |
std::optional<std::string> postgis_modifier(std::int32_t typmod) {
  constexpr auto kShapes = std::to_array<std::string_view>(
      {"Geometry", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon",
       "GeometryCollection", "CircularString", "CompoundCurve", "CurvePolygon", "MultiCurve", "MultiSurface",
       "PolyhedralSurface", "Triangle", "Tin"});
  const auto shape = static_cast<std::size_t>(typmod >> 2 & 0x3F);
  const std::int32_t srid = typmod >> 8;
  if (shape >= kShapes.size() || srid >= 1 << 20) return std::nullopt;
  return fmt::format("({}{}{}{})", kShapes[shape], (typmod & 2) != 0 ? "Z" : "", (typmod & 1) != 0 ? "M" : "",
                     srid == 0 ? "" : fmt::format(",{}", srid));
}

}  // namespace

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
  return printer == "postgis_typmod_out" ? postgis_modifier(typmod) : std::nullopt;
}

}  // namespace walsift
