#include "pg/time.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.h"
#include "base/digits.h"

namespace walsift {
namespace {

// The calendar repeats every 400 years. Years are taken to start in March here, which puts the leap day last.
constexpr std::int64_t kDaysPerEra = 146'097;
constexpr std::int64_t kJanuaryAndFebruary2000 = 60;

constexpr std::int64_t floor_divide(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr std::uint32_t days_before_year(std::uint32_t year) { return 365 * year + year / 4 - year / 100; }
constexpr std::uint32_t days_before_month(std::uint32_t month) { return (153 * month + 2) / 5; }

char* write_text(char* to, std::string_view text) { return std::ranges::copy(text, to).out; }

// Without the era.
char* write_civil(char* to, CivilDate date) {
  const auto year = static_cast<std::uint32_t>(date.year > 0 ? date.year : 1 - date.year);
  to = year < 10'000 ? write_digits<4>(to, year) : write_integer(to, year);
  *to++ = '-';
  to = write_digits<2>(to, date.month);
  *to++ = '-';
  return write_digits<2>(to, date.day);
}

char* write_era(char* to, CivilDate date) { return date.year > 0 ? to : write_text(to, " BC"); }

enum class TrailingZeros : bool { kKept, kDropped };

char* write_fraction(char* to, std::uint32_t micros, TrailingZeros zeros) {
  std::size_t size = 7;
  if (zeros == TrailingZeros::kDropped) {
    // Not from the digits, which would keep all that follows waiting.
    const auto ends_in = [micros](std::uint32_t unit) {
      return static_cast<std::size_t>(micros % unit == 0);
    };
    size -= (ends_in(10) + ends_in(100)) + (ends_in(1000) + ends_in(10'000)) + ends_in(100'000) +
            2 * static_cast<std::size_t>(micros == 0);
  }
  return write_word(to, EightDigits(micros).text >> 16 << 8 | '.', size);
}

char* write_time_of_day(char* to, std::uint64_t micros, TrailingZeros zeros) {
  const std::uint64_t seconds = micros / kMicrosPerSecond;
  const std::uint64_t hours = seconds / 3600;
  const auto in_hour = static_cast<std::uint32_t>(seconds % 3600);
  to = hours < 100 ? write_digits<2>(to, static_cast<std::uint32_t>(hours)) : write_integer(to, hours);
  *to++ = ':';
  to = write_digits<2>(to, in_hour / 60);
  *to++ = ':';
  to = write_digits<2>(to, in_hour % 60);
  return write_fraction(to, static_cast<std::uint32_t>(micros % kMicrosPerSecond), zeros);
}

struct DayText {
  std::uint64_t start = 0;  // as a Timestamp; that of the earliest day wraps around
  CivilDate date{.year = 2000, .month = 1, .day = 1};
  std::array<char, 32> text{"2000-01-01"};
  std::size_t size = 10;
};

[[gnu::noinline]] void move_to_day(DayText& day, Timestamp time) {
  const std::int64_t days = floor_divide(time, kMicrosPerDay);
  day.start = static_cast<std::uint64_t>(days) * kMicrosPerDay;
  day.date = civil_from_days(days);
  day.size = static_cast<std::size_t>(write_civil(day.text.data(), day.date) - day.text.data());
}

char* write_moment(char* to, Timestamp time, char separator, TrailingZeros zeros, std::string_view zone) {
  if (time == kTimestampInfinity) return write_text(to, "infinity");
  if (time == kTimestampMinusInfinity) return write_text(to, "-infinity");
  // Neighbouring rows mostly have the same day, and its date is half the work of printing a time.
  thread_local DayText day;
  const auto micros = static_cast<std::uint64_t>(time);
  if (micros - day.start >= kMicrosPerDay || (time < 0) != (day.date.year < 2000)) move_to_day(day, time);
  const CivilDate date = day.date;
  const std::uint64_t in_day = micros - day.start;
  char* const clock = to + day.size + 1;
  std::memcpy(to, day.text.data(), 16);
  clock[-1] = separator;
  return write_era(write_text(write_time_of_day(clock, in_day, zeros), zone), date);
}

// Reads the fields of a lower-case time, and remembers whether one was wrong.
class TimeScanner {
 public:
  explicit TimeScanner(std::string_view text) : rest_(text) {}

  CivilDate date() {
    const auto year = static_cast<std::int32_t>(number(4, 7, 5'874'897));
    expect("-");
    const std::uint32_t month = number(1, 2, 12);
    expect("-");
    const std::uint32_t day = number(1, 2, 31);
    valid_ = valid_ && year > 0 && month > 0 && day > 0;
    return {year, month, day};
  }

  std::int64_t clock() {
    if (!accept("t") && !at_digit()) return 0;
    std::int64_t seconds = std::int64_t{number(1, 2, 23)} * 3600;
    expect(":");
    seconds += std::int64_t{number(2, 2, 59)} * 60;
    if (!consume(rest_, ":")) return seconds * kMicrosPerSecond;
    seconds += number(2, 2, 59);
    return seconds * kMicrosPerSecond + (consume(rest_, ".") || consume(rest_, ",") ? fraction() : 0);
  }

  std::optional<std::int32_t> zone() {
    if (accept("z") || accept("utc") || accept("gmt")) return 0;
    const bool west = accept("-");
    if (!west && !accept("+")) return std::nullopt;
    std::uint32_t seconds = number(1, 2, 15) * 3600;
    if (consume(rest_, ":") || at_digit()) seconds += number(2, 2, 59) * 60;
    if (consume(rest_, ":")) seconds += number(2, 2, 59);
    return static_cast<std::int32_t>(seconds) * (west ? -1 : 1);
  }

  bool accept(std::string_view word) {
    rest_ = trim(rest_);
    return consume(rest_, word);
  }

  bool read_all() const { return valid_ && rest_.empty(); }

 private:
  bool at_digit() const { return !rest_.empty() && is_digit(rest_.front()); }
  void expect(std::string_view text) { valid_ = consume(rest_, text) && valid_; }

  std::uint32_t take_digit() {
    const auto digit = static_cast<std::uint32_t>(rest_.front() - '0');
    rest_.remove_prefix(1);
    return digit;
  }

  std::uint32_t number(int min_digits, int max_digits, std::uint32_t max) {
    std::uint32_t value = 0;
    int digits = 0;
    for (; digits < max_digits && at_digit(); ++digits) value = value * 10 + take_digit();
    valid_ = valid_ && digits >= min_digits && value <= max;
    return value;
  }

  // In microseconds, rounded.
  std::int64_t fraction() {
    valid_ = valid_ && at_digit();
    std::int64_t tenths = 0;
    for (std::int64_t weight = kMicrosPerSecond; at_digit(); weight /= 10) tenths += weight * take_digit();
    return (tenths + 5) / 10;
  }

  std::string_view rest_;
  bool valid_ = true;
};

}  // namespace

CivilDate civil_from_days(std::int64_t days) {
  const std::int64_t since_march = days - kJanuaryAndFebruary2000;
  const std::int64_t era = floor_divide(since_march, kDaysPerEra);
  const auto in_era = static_cast<std::uint32_t>(since_march - era * kDaysPerEra);
  const std::uint32_t leap_days = in_era / 1460 - in_era / 36'524 + in_era / 146'096;
  const std::uint32_t year = (in_era - leap_days) / 365;
  const std::uint32_t in_year = in_era - days_before_year(year);
  const std::uint32_t month = (5 * in_year + 2) / 153;
  return {.year = static_cast<std::int32_t>(2000 + era * 400 + year + (month < 10 ? 0 : 1)),
          .month = month < 10 ? month + 3 : month - 9,
          .day = in_year - days_before_month(month) + 1};
}

std::int64_t days_from_civil(CivilDate date) {
  const std::int64_t years = std::int64_t{date.year} - 2000 - (date.month < 3 ? 1 : 0);
  const std::int64_t era = floor_divide(years, 400);
  const std::uint32_t in_era = days_before_year(static_cast<std::uint32_t>(years - era * 400)) +
                               days_before_month((date.month + 9) % 12) + date.day - 1;
  return era * kDaysPerEra + in_era + kJanuaryAndFebruary2000;
}

[[gnu::flatten]] char* write_date(char* to, std::int32_t days) {
  if (days == kDateInfinity) return write_text(to, "infinity");
  if (days == kDateMinusInfinity) return write_text(to, "-infinity");
  const CivilDate date = civil_from_days(days);
  return write_era(write_civil(to, date), date);
}

char* write_clock(char* to, std::uint64_t micros) {
  return write_time_of_day(to, micros, TrailingZeros::kDropped);
}

[[gnu::flatten]] char* write_timestamp(char* to, Timestamp time) {
  return write_moment(to, time, ' ', TrailingZeros::kDropped, "");
}

[[gnu::flatten]] char* write_timestamptz(char* to, Timestamp time) {
  return write_moment(to, time, ' ', TrailingZeros::kDropped, "+00");
}

[[gnu::flatten]] char* write_iso_timestamp(char* to, Timestamp time) {
  return write_moment(to, time, 'T', TrailingZeros::kKept, "Z");
}

std::string iso_timestamp(Timestamp time) {
  std::array<char, kMaxTimeSize> text{};
  return {text.data(), write_iso_timestamp(text.data(), time)};
}

std::string timestamp_text(Timestamp time) {
  std::array<char, kMaxTimeSize> text{};
  return {text.data(), write_moment(text.data(), time, ' ', TrailingZeros::kKept, " UTC")};
}

std::optional<WrittenTime> parse_written_time(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  TimeScanner in(lower);
  CivilDate date = in.date();
  WrittenTime time{.micros = in.clock(), .offset = in.zone()};
  if (in.accept("bc")) date.year = 1 - date.year;
  if (!in.read_all()) return std::nullopt;
  time.days = days_from_civil(date);
  if (civil_from_days(time.days) != date) return std::nullopt;  // such as February 30
  return time;
}

std::optional<Timestamp> parse_timestamp(std::string_view text) {
  const std::optional<WrittenTime> time = parse_written_time(text);
  constexpr std::int64_t kMaxDays = INT64_MAX / kMicrosPerDay - 2;
  if (!time || time->days > kMaxDays || time->days < -kMaxDays) return std::nullopt;
  return time->days * kMicrosPerDay + time->micros - time->offset.value_or(0) * kMicrosPerSecond;
}

}  // namespace walsift
