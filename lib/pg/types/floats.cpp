#include "pg/types/floats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

namespace walsift {
namespace {

// A positive number as d[.ddd]e±dd.
class Scientific {
 public:
  template <class T, class... Precision>
  explicit Scientific(T value, Precision... precision) {
    const auto end =
        std::to_chars(text_.begin(), text_.end(), value, std::chars_format::scientific, precision...).ptr;
    size_ = static_cast<std::size_t>(end - text_.begin());
    mark_ = text_[size_ - 4] == 'e' ? size_ - 4 : size_ - 5;
  }

  std::string_view text() const { return {text_.data(), size_}; }
  char first_digit() const { return text_[0]; }
  std::string_view later_digits() const { return mark_ > 1 ? text().substr(2, mark_ - 2) : ""; }

  int exponent() const {
    int value = 0;
    for (const char digit : text().substr(mark_ + 2)) value = value * 10 + (digit - '0');
    return text_[mark_ + 1] == '-' ? -value : value;
  }

 private:
  std::array<char, 32> text_{};
  std::size_t size_ = 0, mark_ = 0;
};

// Whether `decimal` lies exactly halfway between two floats, which is when it has one bit more than they do.
template <class T>
bool is_midpoint(const Scientific& decimal) {
  const int tens = decimal.exponent() - static_cast<int>(decimal.later_digits().size());
  if (tens < 0 || tens > 23) return false;  // 5^24 alone has too many bits
  auto digits = static_cast<std::uint64_t>(decimal.first_digit() - '0');
  for (const char digit : decimal.later_digits()) digits = digits * 10 + static_cast<unsigned>(digit - '0');
  __uint128_t odd = digits >> std::countr_zero(digits);
  for (int i = 0; i < tens; ++i) odd *= 5;
  return odd >> std::numeric_limits<T>::digits == 1;
}

template <class T>
bool reads_back(const Scientific& decimal, T value) {
  T parsed = 0;
  std::from_chars(decimal.text().begin(), decimal.text().end(), parsed);
  return parsed == value;
}

// The shortest digits that read back as `value`. Unlike to_chars, PostgreSQL never prints a midpoint, which
// reads back only if ties round to even. Midpoints are short only where floats are 2 or more apart.
template <class T>
Scientific shortest(T value) {
  Scientific decimal(value);
  if (value < static_cast<T>(std::uint64_t{1} << std::numeric_limits<T>::digits) ||
      !is_midpoint<T>(decimal)) {
    return decimal;
  }
  for (auto precision = static_cast<int>(decimal.later_digits().size());; ++precision) {
    decimal = Scientific(value, precision);
    if (reads_back(decimal, value) && !is_midpoint<T>(decimal)) return decimal;
  }
}

char* write_fixed(char* to, const Scientific& decimal, int exponent) {
  std::string_view later = decimal.later_digits();
  if (exponent < 0) {
    to = std::copy_n("0.000", 1 - exponent, to);
    *to++ = decimal.first_digit();
    return std::ranges::copy(later, to).out;
  }
  *to++ = decimal.first_digit();
  const auto whole = static_cast<std::size_t>(exponent);
  to = std::ranges::copy(later.substr(0, whole), to).out;
  if (later.size() <= whole) return std::fill_n(to, whole - later.size(), '0');
  *to++ = '.';
  return std::ranges::copy(later.substr(whole), to).out;
}

template <class T>
void append_magnitude(Buffer& out, T value) {
  if (std::isinf(value)) {
    out.append("Infinity");
    return;
  }
  const Scientific decimal = shortest(value);
  const int exponent = decimal.exponent();
  if (exponent < -4 || exponent >= std::numeric_limits<T>::digits10) {
    out.append(decimal.text());
  } else {
    out.advance_to(write_fixed(out.prepare_text(32), decimal, exponent));
  }
}

template <class T>
void append_any_float(Buffer& out, T value) {
  if (std::isnan(value)) {
    out.append("NaN");
    return;
  }
  if (std::signbit(value)) out.append('-');
  append_magnitude(out, std::abs(value));
}

}  // namespace

void append_float(Buffer& out, float value) { append_any_float(out, value); }
void append_float(Buffer& out, double value) { append_any_float(out, value); }

}  // namespace walsift
