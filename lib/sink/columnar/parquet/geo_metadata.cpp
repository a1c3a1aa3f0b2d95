#include "sink/columnar/parquet/geo_metadata.h"

#include <fmt/core.h>

#include "base/json_text.h"

namespace walsift::parquet {

// With no `crs`, coordinates are longitude and latitude on WGS 84. What another SRID means only the source's
// spatial_ref_sys says, so its `crs` is null, which stands for unknown.
std::string geo_metadata(std::span<const Field> fields) {
  constexpr std::int32_t kWgs84 = 4326;
  Buffer out;
  for (const Field& field : fields) {
    const ColumnType& type = field.type;
    if (type.spatial == ColumnType::Spatial::kNo) continue;
    if (out.empty()) {
      out.append(R"({"version":"1.1.0","primary_column":)");
      append_json_string(out, field.name);
      out.append(R"(,"columns":{)");
    } else {
      out.append(',');
    }
    append_json_string(out, field.name);
    out.append(fmt::format(R"(:{{"encoding":"WKB","geometry_types":[],"edges":"{}","srid":{}{}}})",
                           type.spatial == ColumnType::Spatial::kSpherical ? "spherical" : "planar",
                           type.srid, type.srid == kWgs84 ? "" : R"(,"crs":null)"));
  }
  if (!out.empty()) out.append("}}");
  return std::string(out.text());
}

}  // namespace walsift::parquet
