// Stored numerics, as text and as scaled integers.
#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>

#include "base/buffer.h"

namespace walsift {

// Two's complement, lowest word first. The first 4, 8 or 16 bytes are the same number, if it fits them.
using Int256 = std::array<std::uint64_t, 4>;

struct ScaledNumeric {
  enum class Fit : std::uint8_t { kExact, kNaN, kInfinity, kMinusInfinity, kOverflow, kLosesDigits };

  Fit fit = Fit::kExact;
  Int256 value{};  // zero unless it is exact
};

// From 15 on, the scale may be negative or exceed the precision.
struct NumericLimits {
  int precision, scale;
};

// Nothing for a numeric without limits.
std::optional<NumericLimits> numeric_limits(std::int32_t typmod);

// A view of a stored numeric (NumericData). Its digits are in base 10000, and the first counts 10000^weight.
// The top bits of the first 16-bit word choose the form:
//   0s   | 14 bits of scale | weight | digits       s is the sign
//   10s  | 6 bits of scale, 7 of weight | digits
//   11   NaN (C000), Infinity (D000) or -Infinity (F000)
class Numeric {
 public:
  explicit Numeric(Bytes datum);  // throws if it is malformed

  std::size_t text_room() const;
  char* write_text(char* to) const;
  void append_text(Buffer& out) const { out.advance_to(write_text(out.prepare_text(text_room()))); }
  // The value times 10^scale, if that is a whole number of at most `precision` (up to 76) digits.
  ScaledNumeric scaled(int precision, int scale) const;
  // As in PostgreSQL: NaN equals itself and is above all else.
  std::strong_ordering compare(const Numeric& other) const;

 private:
  enum class Rank : std::uint8_t { kMinusInfinity, kNegative, kZero, kPositive, kInfinity, kNaN };

  int count() const { return static_cast<int>(digits_.size() / 2); }
  // The digit that counts 10000^power.
  std::uint32_t digit(int power) const {
    const int index = weight_ - power;
    return index >= 0 && index < count() ? load<std::uint16_t>(&digits_[2 * static_cast<std::size_t>(index)])
                                         : 0;
  }

  Rank rank_ = Rank::kZero;
  int weight_ = 0;
  int scale_ = 0;
  Bytes digits_;
};

inline constexpr std::size_t kMaxShortNumericSize = 64;
// Null if its `text_room` exceeds kMaxShortNumericSize. Throws as Numeric does.
char* write_short_numeric(char* to, Bytes datum);
// Numeric::scaled, in one call.
ScaledNumeric scale_numeric(Bytes datum, int precision, int scale);

// The stored form of "-12.50", "1e3", "NaN" or "Infinity".
std::optional<std::string> parse_numeric(std::string_view text);

}  // namespace walsift
