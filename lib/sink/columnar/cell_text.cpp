#include "sink/columnar/cell_text.h"

#include <algorithm>
#include <array>

#include "base/digits.h"

namespace walsift {
namespace {

void append_uuid(Bytes cell, Buffer& out) {
  const auto half = [&](std::size_t offset) { return __builtin_bswap64(load<std::uint64_t>(&cell[offset])); };
  out.advance_to(write_uuid(out.prepare_text(kUuidSize), half(0), half(8)));
}

void append_decimal(Bytes cell, std::size_t scale, Buffer& out) {
  const bool negative = cell.back() >= 0x80;
  std::array<std::uint32_t, 8> limbs;
  limbs.fill(negative ? UINT32_MAX : 0);
  std::memcpy(limbs.data(), cell.data(), cell.size());
  if (negative) {
    bool carry = true;
    for (std::uint32_t& limb : limbs) {
      limb = ~limb + (carry ? 1 : 0);
      carry = carry && limb == 0;
    }
    out.append('-');
  }
  std::array<char, 80> digits;
  for (std::size_t end = digits.size(); end > 0; end -= 8) {
    std::uint64_t rest = 0;
    for (std::size_t i = limbs.size(); i-- > 0;) {
      rest = rest << 32 | limbs[i];
      limbs[i] = static_cast<std::uint32_t>(rest / 100'000'000);
      rest %= 100'000'000;
    }
    write_digits<8>(&digits[end - 8], static_cast<std::uint32_t>(rest));
  }
  const std::string_view text(digits.data(), digits.size());
  const std::size_t point = text.size() - scale;
  const std::size_t first = std::min(text.find_first_not_of('0'), point - 1);
  out.append(text.substr(first, point - first));
  if (scale > 0) out.append('.');
  out.append(text.substr(point));
}

void append_double(double value, Buffer& out) {
  constexpr std::size_t kRoom = 32;
  char* const to = out.prepare_text(kRoom);
  out.advance_to(std::to_chars(to, to + kRoom, value, std::chars_format::scientific).ptr);
}

}  // namespace

void append_cell_text(const ColumnType& type, Bytes cell, Buffer& out) {
  switch (type.scalar) {
    case Scalar::kBool: return append_integer(out, cell[0]);
    case Scalar::kInt16: return append_integer(out, load<std::int16_t>(cell.data()));
    case Scalar::kInt32:
    case Scalar::kDate: return append_integer(out, load<std::int32_t>(cell.data()));
    case Scalar::kInt64:
    case Scalar::kTimestamp:
    case Scalar::kTimestampTz: return append_integer(out, load<std::int64_t>(cell.data()));
    case Scalar::kUInt32: return append_integer(out, load<std::uint32_t>(cell.data()));
    case Scalar::kUInt64: return append_integer(out, load<std::uint64_t>(cell.data()));
    case Scalar::kFloat32: return append_double(load<float>(cell.data()), out);
    case Scalar::kFloat64: return append_double(load<double>(cell.data()), out);
    case Scalar::kDecimal: return append_decimal(cell, type.scale, out);
    case Scalar::kUuid: return append_uuid(cell, out);
    case Scalar::kText: return out.append(cell);
    case Scalar::kBinary: return append_hex(out, cell);
  }
}

}  // namespace walsift
