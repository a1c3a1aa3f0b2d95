// PostGIS's geometry and geography, from their stored form to well-known binary (WKB).
#pragma once

#include <optional>
#include <string>

#include "base/buffer.h"

namespace walsift {

// What the modifier of a column, as in geometry(PointZ,4326), demands of its values.
struct SpatialModifier {
  explicit SpatialModifier(std::int32_t typmod);

  // Whether it allows any of the seven kinds of the simple features, which every reader of WKB knows.
  bool allows_simple_features() const;
  // As PostGIS prints it; nothing for a kind that is not known here.
  std::optional<std::string> text() const;

  std::uint32_t kind = 0;  // 0 for any
  bool has_z = false, has_m = false;
  std::int32_t srid = 0;  // 0 for any
};

// These throw UnprintableValue for a format that is newer than they are, and an Error on malformed bytes.

// Appends what the server prints: extended WKB, which has the SRID, in upper-case hex.
void append_spatial_text(Bytes datum, Buffer& out);

struct WkbFacts {
  std::int32_t srid = 0;
  bool is_simple_feature = true;  // it has no curve, triangle or surface
};

// Appends the WKB of ISO 13249, little-endian. Unlike ST_AsBinary it keeps the members of an empty
// collection.
WkbFacts append_iso_wkb(Bytes datum, Buffer& out);

// The stored form of a geometry's text, as the server prints it. It has no box.
std::optional<std::string> parse_spatial(std::string_view text);

}  // namespace walsift
