// The stored form (GSERIALIZED), behind its varlena header:
//
//   | SRID: 21 bits, in 3 bytes with the highest first | flags | 8 bytes of further flags? | box? | shape |
//
//   a point, a line, an arc or a triangle   | kind | count of points | coordinates |
//   a polygon                               | kind | count of rings | their counts | padding to 8 |
//   coordinates | any other                               | kind | count of members | shapes |
//
// PostGIS 2 wrote version 1, which has no further flags, and other uses for two bits.

#include "pg/types/postgis.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/cursor.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

constexpr std::uint8_t kHasZ = 0x01;
constexpr std::uint8_t kHasM = 0x02;
constexpr std::uint8_t kHasBox = 0x04;
constexpr std::uint8_t kIsGeodetic = 0x08;
constexpr std::uint8_t kHasFurtherFlags = 0x10;
constexpr std::uint8_t kSecondVersion = 0x40;
constexpr std::uint8_t kLaterVersion = 0x80;

constexpr std::uint32_t kWkbZ = 0x80000000;
constexpr std::uint32_t kWkbM = 0x40000000;
constexpr std::uint32_t kWkbSrid = 0x20000000;
constexpr std::uint64_t kEmptyCoordinate = 0x7FF8000000000000;  // WKB has no empty point, but one of NaNs

constexpr int kDeepestShape = 200;  // PostGIS reads none that is deeper

constexpr std::uint32_t kPointShape = 1;
constexpr std::uint32_t kLineShape = 2;
constexpr std::uint32_t kPolygonShape = 3;
constexpr std::uint32_t kLastSimpleShape = 7;
constexpr std::uint32_t kArcShape = 8;
constexpr std::uint32_t kTriangleShape = 14;

struct ShapeKind {
  std::string_view name;
  std::uint32_t wkb;
};

// By their stored numbers.
constexpr auto kShapeKinds = std::to_array<ShapeKind>({{"Geometry", 0},
                                                       {"Point", 1},
                                                       {"LineString", 2},
                                                       {"Polygon", 3},
                                                       {"MultiPoint", 4},
                                                       {"MultiLineString", 5},
                                                       {"MultiPolygon", 6},
                                                       {"GeometryCollection", 7},
                                                       {"CircularString", 8},
                                                       {"CompoundCurve", 9},
                                                       {"CurvePolygon", 10},
                                                       {"MultiCurve", 11},
                                                       {"MultiSurface", 12},
                                                       {"PolyhedralSurface", 15},
                                                       {"Triangle", 17},
                                                       {"Tin", 16}});

std::size_t dimensions_of(std::uint8_t flags) {
  return 2 + static_cast<std::size_t>(std::popcount(static_cast<unsigned>(flags & (kHasZ | kHasM))));
}

[[noreturn]] void refuse_spatial(std::string_view cause) {
  throw UnprintableValue(std::string(cause), "The text format shows its bytes in hex.");
}

// Its output is at most five times the input, whatever the counts say.
class WkbWriter {
 public:
  WkbWriter(Bytes datum, bool extended, Buffer& out) : in_(datum), extended_(extended), out_(out) {}

  WkbFacts write() {
    read_header();
    write_shape(0);
    if (in_.remaining() != 0) throw_malformed("geometry");
    return facts_;
  }

 private:
  void read_header() {
    const auto head = in_.read<std::array<std::uint8_t, 4>>("geometry header");
    facts_.srid = static_cast<std::int32_t>(__builtin_bswap32(load<std::uint32_t>(head.data())) << 3) >> 11;
    flags_ = head[3];
    if ((flags_ & kLaterVersion) != 0) refuse_spatial("it is in a format of a later PostGIS");
    if ((flags_ & kSecondVersion) != 0 && (flags_ & kHasFurtherFlags) != 0) in_.skip(8, "geometry flags");
    if ((flags_ & kHasBox) != 0)
      in_.skip(2 * sizeof(float) * ((flags_ & kIsGeodetic) != 0 ? 3 : dimensions_of(flags_)), "geometry box");
  }

  void write_shape(int depth) {
    if (depth > kDeepestShape) refuse_spatial(fmt::format("it is nested more than {} deep", kDeepestShape));
    const auto [kind, count] = in_.read<std::array<std::uint32_t, 2>>("geometry kind");
    if (kind == 0) throw_malformed("geometry");
    if (kind >= kShapeKinds.size()) refuse_spatial("it is a kind of geometry of a later PostGIS");
    facts_.is_simple_feature &= kind <= kLastSimpleShape;
    write_kind(kShapeKinds[kind].wkb, depth == 0);
    switch (kind) {
      case kPointShape: write_point(count); break;
      case kLineShape:
      case kArcShape: write_points(count); break;
      case kPolygonShape: write_rings(count); break;
      case kTriangleShape:
        if (count > 0) out_.append_raw(std::uint32_t{1});  // of rings
        write_points(count);
        break;
      default:
        out_.append_raw(count);
        for (std::uint32_t i = 0; i < count; ++i) write_shape(depth + 1);
    }
  }

  void write_kind(std::uint32_t code, bool is_outermost) {
    const bool has_srid = extended_ && is_outermost && facts_.srid != 0;
    if ((flags_ & kHasZ) != 0) code += extended_ ? kWkbZ : 1000;
    if ((flags_ & kHasM) != 0) code += extended_ ? kWkbM : 2000;
    out_.append('\1');  // little-endian
    out_.append_raw(has_srid ? code | kWkbSrid : code);
    if (has_srid) out_.append_raw(facts_.srid);
  }

  Bytes take_points(std::size_t count) {
    return in_.take(count * dimensions_of(flags_) * sizeof(double), "coordinates");
  }

  void write_point(std::uint32_t count) {
    if (count > 1) throw_malformed("geometry");
    out_.append(take_points(count));
    for (std::size_t i = 0; count == 0 && i < dimensions_of(flags_); ++i) out_.append_raw(kEmptyCoordinate);
  }

  void write_points(std::uint32_t count) {
    out_.append_raw(count);
    out_.append(take_points(count));
  }

  // One whose outer ring is empty is empty.
  void write_rings(std::uint32_t count) {
    ByteCursor sizes(in_.take(align_up(std::size_t{4} * count, 8), "rings"));
    const bool is_empty = count == 0 || load<std::uint32_t>(sizes.rest().data()) == 0;
    out_.append_raw(is_empty ? 0 : count);
    for (std::uint32_t i = 0; i < count; ++i) {
      const auto points = sizes.read<std::uint32_t>("ring");
      if (is_empty) {
        take_points(points);
      } else {
        write_points(points);
      }
    }
  }

  ByteCursor in_;
  bool extended_;
  Buffer& out_;
  std::uint8_t flags_ = 0;
  WkbFacts facts_;
};

// The way back, for little-endian extended WKB.
class WkbReader {
 public:
  explicit WkbReader(Bytes wkb) : in_(wkb) {}

  std::string read() {
    read_shape(0);
    return std::string(out_.text());
  }

 private:
  void read_shape(int depth) {
    in_.skip(1, "byte order");
    const auto code = in_.read<std::uint32_t>("geometry kind");
    if (depth == 0) read_header(code);
    const auto* const found = std::ranges::find(kShapeKinds, code & 0xFFFF, &ShapeKind::wkb);
    if (found == kShapeKinds.end() || depth > kDeepestShape) throw_malformed("geometry");
    const auto kind = static_cast<std::uint32_t>(found - kShapeKinds.begin());
    out_.append_raw(kind);
    if (kind == kPointShape) return read_point();
    auto count = in_.read<std::uint32_t>("count");
    if (kind == kTriangleShape && count > 0) count = in_.read<std::uint32_t>("count");
    out_.append_raw(count);
    if (kind == kPolygonShape) return read_rings(count);
    if (kind == kLineShape || kind == kArcShape || kind == kTriangleShape)
      return out_.append(take_points(count));
    for (std::uint32_t i = 0; i < count; ++i) read_shape(depth + 1);
  }

  void read_header(std::uint32_t code) {
    flags_ = static_cast<std::uint8_t>(kSecondVersion | ((code & kWkbZ) != 0 ? kHasZ : 0) |
                                       ((code & kWkbM) != 0 ? kHasM : 0));
    const std::uint32_t srid = (code & kWkbSrid) != 0 ? in_.read<std::uint32_t>("SRID") : 0;
    out_.append_raw(__builtin_bswap32(srid << 8 | flags_));
  }

  Bytes take_points(std::size_t count) {
    return in_.take(count * dimensions_of(flags_) * sizeof(double), "coordinates");
  }

  void read_point() {
    const Bytes point = take_points(1);
    const bool is_empty = std::ranges::all_of(load<std::array<std::uint64_t, 2>>(point.data()),
                                              [](std::uint64_t each) { return each == kEmptyCoordinate; });
    out_.append_raw(is_empty ? 0U : 1U);
    if (!is_empty) out_.append(point);
  }

  void read_rings(std::uint32_t count) {
    Buffer points;
    for (std::uint32_t i = 0; i < count; ++i) {
      const auto size = in_.read<std::uint32_t>("ring");
      out_.append_raw(size);
      points.append(take_points(size));
    }
    if (count % 2 != 0) out_.append_raw(0U);
    out_.append(points.bytes());
  }

  ByteCursor in_;
  Buffer out_;
  std::uint8_t flags_ = 0;
};

}  // namespace

// From the lowest bit: | has M | has Z | 6 bits of kind | 21 bits of SRID |
SpatialModifier::SpatialModifier(std::int32_t typmod) {
  if (typmod < 0) return;
  kind = static_cast<std::uint32_t>(typmod >> 2 & 0x3F);
  has_z = (typmod & 2) != 0;
  has_m = (typmod & 1) != 0;
  srid = typmod >> 8;
}

bool SpatialModifier::allows_simple_features() const { return kind <= kLastSimpleShape; }

std::optional<std::string> SpatialModifier::text() const {
  if (kind >= kShapeKinds.size() || srid >= 1 << 20) return std::nullopt;
  if (kind == 0 && !has_z && !has_m && srid == 0) return "";
  return fmt::format("({}{}{}{})", kShapeKinds[kind].name, has_z ? "Z" : "", has_m ? "M" : "",
                     srid == 0 ? "" : fmt::format(",{}", srid));
}

// The bytes become digits where they lie, from the last one back.
void append_spatial_text(Bytes datum, Buffer& out) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const std::size_t start = out.size();
  WkbWriter(datum, /*extended=*/true, out).write();
  const std::size_t size = out.size() - start;
  out.extend(size);
  std::uint8_t* const text = out.data() + start;
  for (std::size_t i = size; i-- > 0;) {
    const std::uint8_t byte = text[i];
    text[2 * i] = static_cast<std::uint8_t>(kDigits[byte >> 4]);
    text[2 * i + 1] = static_cast<std::uint8_t>(kDigits[byte & 0xF]);
  }
}

WkbFacts append_iso_wkb(Bytes datum, Buffer& out) {
  return WkbWriter(datum, /*extended=*/false, out).write();
}

// Only text that prints as itself is taken, which spares the reader all other checks.
std::optional<std::string> parse_spatial(std::string_view text) try {
  const std::optional<std::string> wkb = parse_hex(text);
  if (!wkb) return std::nullopt;
  std::string datum = WkbReader(to_bytes(*wkb)).read();
  Buffer again;
  append_spatial_text(to_bytes(datum), again);
  if (again.text() != text) return std::nullopt;
  return datum;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace walsift
