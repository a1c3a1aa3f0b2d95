// The text of hstore, ltree and pgvector's types.

#include <cmath>

#include "base/digits.h"
#include "pg/types/encoding.h"
#include "pg/types/floats.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

// IEEE 754's 16 bits: a sign, 5 of exponent, 10 of fraction. pgvector stores only finite numbers.
float widen_half(std::uint16_t half) {
  const int exponent = half >> 10 & 0x1F;
  const int fraction = half & 0x3FF;
  const float magnitude = exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                        : std::ldexp(static_cast<float>(fraction + 0x400), exponent - 25);
  return half >> 15 != 0 ? -magnitude : magnitude;
}

}  // namespace

// | count of pairs, with flags | where each key and each value ends, with flags | the strings |
void print_hstore(const Type& type, Bytes datum, Buffer& out) {
  constexpr std::uint32_t kSinceVersion9 = 0x80000000;
  constexpr std::uint32_t kIsNull = 0x40000000;
  ByteCursor in(datum);
  const auto header = in.read<std::uint32_t>("hstore header");
  const std::size_t count = std::size_t{2} * (header & 0x0FFFFFFF);
  if (count > 0 && (header & kSinceVersion9) == 0) {
    throw UnprintableValue("it is in the hstore format of PostgreSQL 8",
                           "The text format shows its bytes in hex.");
  }
  ByteCursor entries(in.take(4 * count, "hstore entries"));
  ByteCursor strings(in.rest());
  Buffer scratch;
  for (std::size_t i = 0; i < count; ++i) {
    const auto entry = entries.read<std::uint32_t>("hstore entry");
    const Bytes string = strings.take((entry & 0x3FFFFFFF) - strings.position(), "hstore string");
    if (i > 0) out.append(i % 2 == 0 ? ", " : "=>");
    if ((entry & kIsNull) != 0) {
      out.append("NULL");
    } else {
      append_quoted(out, as_utf8(type, as_text(string), scratch), '"', Escape::kByBackslash);
    }
  }
}

// | count | padding | for each label: size, text, padding to 8 |
void print_ltree(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  const auto count = in.read<std::uint16_t>("count of labels");
  in.skip(2, "padding");
  ByteCursor labels(in.rest());
  Buffer scratch;
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) out.append('.');
    labels.align(8);
    out.append(
        as_utf8(type, as_text(labels.take(labels.read<std::uint16_t>("label size"), "label")), scratch));
  }
}

// | dimensions | unused | floats, or for a halfvec halves |
void print_vector(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  const std::size_t count = in.read<std::uint16_t>("count of dimensions");
  in.skip(2, "vector header");
  const bool halves = in.remaining() == 2 * count;
  if (!halves) require_size(type, in.rest(), 4 * count);
  out.append('[');
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) out.append(',');
    append_float(out, halves ? widen_half(in.read<std::uint16_t>("element")) : in.read<float>("element"));
  }
  out.append(']');
}

// | dimensions | count of non-zero elements | unused | their indexes, from 0 | their floats |
void print_sparse_vector(const Type& type, Bytes datum, Buffer& out) {
  ByteCursor in(datum);
  const auto [dimensions, count, unused] = in.read<std::array<std::uint32_t, 3>>("vector header");
  require_size(type, in.rest(), std::size_t{8} * count);
  ByteCursor indexes(in.take(std::size_t{4} * count, "vector indexes"));
  out.append('{');
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) out.append(',');
    append_integer(out, indexes.read<std::uint32_t>("index") + 1);
    out.append(':');
    append_float(out, in.read<float>("element"));
  }
  out.append("}/");
  append_integer(out, dimensions);
}

}  // namespace walsift
