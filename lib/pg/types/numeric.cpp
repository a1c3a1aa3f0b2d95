#include "pg/types/numeric.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/digits.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

constexpr std::uint16_t kNaNWord = 0xC000;
constexpr std::uint16_t kInfinityWord = 0xD000;
constexpr std::uint16_t kMinusInfinityWord = 0xF000;
constexpr std::uint16_t kShortFormBit = 0x8000;
constexpr std::uint16_t kLongNegativeBit = 0x4000;
constexpr std::uint16_t kShortNegativeBit = 0x2000;
constexpr int kMaxScale = 0x3FFF;
constexpr std::array<std::uint32_t, 5> kPowersOfTen = {1, 10, 100, 1000, 10'000};

constexpr std::uint32_t power_of_ten(int exponent) {
  return kPowersOfTen[static_cast<std::size_t>(exponent)];
}

// A division by a variable takes several times as long.
std::uint32_t without_decimals(std::uint32_t digit, int count) {
  static constexpr std::array<std::uint64_t, 4> kInverses = {1ULL << 32, 429'496'730, 42'949'673, 4'294'968};
  return static_cast<std::uint32_t>(digit * kInverses[static_cast<std::size_t>(count)] >> 32);
}

int decimal_width(std::uint32_t digit) {
  return 1 + int{digit >= 10} + int{digit >= 100} + int{digit >= 1000};
}

void multiply_add(Int256& number, std::uint32_t factor, std::uint32_t addend) {
  __uint128_t carry = addend;
  for (std::uint64_t& word : number) {
    carry += __uint128_t{word} * factor;
    word = static_cast<std::uint64_t>(carry);
    carry >>= 64;
  }
}

void negate(Int256& number) {
  for (std::uint64_t& word : number) word = ~word;
  multiply_add(number, 1, 1);
}

void append_word(std::string& datum, int word) {
  datum += static_cast<char>(word);
  datum += static_cast<char>(word >> 8);
}

// The digits of a number without its point, and the place of the point among them.
struct WrittenNumber {
  std::string digits;
  std::int64_t point = 0;
};

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<WrittenNumber> scan_number(std::string_view text) {
  WrittenNumber number{.digits = std::string(take_digits(text))};
  number.point = std::ssize(number.digits);
  if (consume(text, ".")) number.digits += take_digits(text);
  if (consume(text, "e")) {
    const bool negative = consume(text, "-");
    if (!negative) consume(text, "+");
    const std::string_view digits = take_digits(text);
    std::int32_t exponent = 0;
    if (std::from_chars(digits.begin(), digits.end(), exponent).ec != std::errc{}) return std::nullopt;
    number.point += negative ? -exponent : exponent;
  }
  if (number.digits.empty() || !text.empty()) return std::nullopt;
  return number;
}

std::optional<std::string> store_number(WrittenNumber number, bool negative) {
  std::string& digits = number.digits;
  const std::int64_t scale = std::max<std::int64_t>(0, std::ssize(digits) - number.point);
  const std::size_t zeros = std::min(digits.find_first_not_of('0'), digits.size());
  digits.erase(0, zeros).erase(digits.find_last_not_of('0') + 1);
  const std::int64_t top = digits.empty() ? 3 : number.point - static_cast<std::int64_t>(zeros) - 1;
  if (scale > kMaxScale || top >> 2 > INT16_MAX) return std::nullopt;
  digits.insert(0, static_cast<std::size_t>(3 - (top & 3)), '0');
  digits.resize(align_up(digits.size(), 4), '0');

  std::string datum;
  append_word(datum, static_cast<int>(scale) | (negative && !digits.empty() ? kLongNegativeBit : 0));
  append_word(datum, static_cast<int>(top >> 2));
  for (std::size_t i = 0; i < digits.size(); i += 4) append_word(datum, std::stoi(digits.substr(i, 4)));
  return datum;
}

}  // namespace

std::optional<NumericLimits> numeric_limits(std::int32_t typmod) {
  if (typmod < 4) return std::nullopt;
  // The scale is a signed number of 11 bits.
  return NumericLimits{.precision = (typmod - 4) >> 16, .scale = (((typmod - 4) & 0x7FF) ^ 0x400) - 0x400};
}

Numeric::Numeric(Bytes datum) {
  ByteCursor in(datum);
  const auto word = in.read<std::uint16_t>("numeric header");
  if (word >= kNaNWord) {
    if (word != kNaNWord && word != kInfinityWord && word != kMinusInfinityWord) throw_malformed("numeric");
    rank_ = word == kInfinityWord ? Rank::kInfinity : Rank::kMinusInfinity;
    if (word == kNaNWord) rank_ = Rank::kNaN;
    return;
  }
  const bool is_short = (word & kShortFormBit) != 0;
  scale_ = is_short ? word >> 7 & 0x3F : word & kMaxScale;
  weight_ = is_short ? (word & 0x3F) - (word & 0x40) : in.read<std::int16_t>("numeric weight");
  digits_ = in.rest();
  if (digits_.empty()) {
    weight_ = 0;
    return;
  }
  rank_ = (word & (is_short ? kShortNegativeBit : kLongNegativeBit)) != 0 ? Rank::kNegative : Rank::kPositive;
  if (digits_.size() % 2 != 0 || load<std::uint16_t>(digits_.data()) == 0) throw_malformed("numeric");
  for (std::size_t at = 0; at < digits_.size(); at += 2) {
    if (load<std::uint16_t>(&digits_[at]) >= 10'000) throw_malformed("numeric");
  }
}

std::size_t Numeric::text_room() const {
  constexpr int kBesidesDigits = 12;  // also enough for -Infinity
  return static_cast<std::size_t>(kBesidesDigits + 4 * std::max(weight_, 0) + scale_);
}

char* Numeric::write_text(char* to) const {
  if (rank_ < Rank::kZero) *to++ = '-';
  if (rank_ == Rank::kMinusInfinity || rank_ > Rank::kPositive)
    return std::ranges::copy(std::string_view(rank_ == Rank::kNaN ? "NaN" : "Infinity"), to).out;
  const int top = std::max(weight_, 0);
  const auto width = static_cast<unsigned>(decimal_width(digit(top)));
  std::array<char, 4> first{};
  write_digits<4>(first.data(), digit(top));
  to = write_word(to, std::bit_cast<std::uint32_t>(first) >> 8 * (4 - width), width);
  for (int power = top - 1; power >= 0; --power) to = write_digits<4>(to, digit(power));
  if (scale_ > 0) *to++ = '.';
  char* const end = to + scale_;
  for (int power = -1; to < end; --power) to = write_digits<4>(to, digit(power));
  return end;
}

[[gnu::flatten]] char* write_short_numeric(char* to, Bytes datum) {
  const Numeric number(datum);
  return number.text_room() <= kMaxShortNumericSize ? number.write_text(to) : nullptr;
}

[[gnu::flatten]] ScaledNumeric scale_numeric(Bytes datum, int precision, int scale) {
  return Numeric(datum).scaled(precision, scale);
}

ScaledNumeric Numeric::scaled(int precision, int scale) const {
  using Fit = ScaledNumeric::Fit;
  switch (rank_) {
    case Rank::kNaN: return {Fit::kNaN};
    case Rank::kInfinity: return {Fit::kInfinity};
    case Rank::kMinusInfinity: return {Fit::kMinusInfinity};
    case Rank::kZero: return {};
    default: break;
  }
  const int width = 4 * weight_ + decimal_width(digit(weight_)) + scale;
  if (width > precision) return {Fit::kOverflow};

  // The unit of the result lies within the digit `last`, of which `dropped` decimals are below it.
  const int last = -scale >> 2;
  const int dropped = -scale & 3;
  const std::uint32_t kept = without_decimals(digit(last), dropped);
  if (weight_ - count() + 1 < last || kept * power_of_ten(dropped) != digit(last)) return {Fit::kLosesDigits};

  if (width <= 18) {
    std::int64_t small = 0;
    for (int power = weight_; power > last; --power) small = small * 10'000 + digit(power);
    small = small * power_of_ten(4 - dropped) + kept;
    const std::uint64_t sign = rank_ == Rank::kNegative ? UINT64_MAX : 0;
    return {Fit::kExact, {static_cast<std::uint64_t>(sign != 0 ? -small : small), sign, sign, sign}};
  }
  Int256 value{};
  for (int power = weight_; power > last; --power) multiply_add(value, 10'000, digit(power));
  multiply_add(value, power_of_ten(4 - dropped), kept);
  if (rank_ == Rank::kNegative) negate(value);
  return {Fit::kExact, value};
}

std::strong_ordering Numeric::compare(const Numeric& other) const {
  if (rank_ != other.rank_) return rank_ <=> other.rank_;
  std::strong_ordering order = weight_ <=> other.weight_;
  for (int i = 0; std::is_eq(order) && i < std::max(count(), other.count()); ++i) {
    order = digit(weight_ - i) <=> other.digit(weight_ - i);
  }
  return rank_ == Rank::kNegative ? 0 <=> order : order;
}

std::optional<std::string> parse_numeric(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  text = lower;
  const bool negative = consume(text, "-");
  if (!negative) consume(text, "+");
  if (lower == "nan" || text == "infinity" || text == "inf") {
    const std::uint16_t infinity = negative ? kMinusInfinityWord : kInfinityWord;
    std::string datum;
    append_word(datum, lower == "nan" ? kNaNWord : infinity);
    return datum;
  }
  const std::optional<WrittenNumber> number = scan_number(text);
  return number ? store_number(*number, negative) : std::nullopt;
}

}  // namespace walsift
