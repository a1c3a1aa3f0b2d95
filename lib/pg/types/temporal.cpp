// The text of time, timetz and interval.

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/ascii.h"
#include "base/digits.h"
#include "pg/time.h"
#include "pg/types/printers.h"

namespace walsift {
namespace {

struct Interval {
  std::int64_t micros;
  std::int32_t days, months;

  bool operator==(const Interval&) const = default;
};

constexpr int kFirstMajorWithInfiniteIntervals = 17;
constexpr Interval kInfinity{INT64_MAX, INT32_MAX, INT32_MAX};
constexpr Interval kMinusInfinity{INT64_MIN, INT32_MIN, INT32_MIN};

void append_clock(Buffer& out, std::uint64_t micros) {
  out.advance_to(write_clock(out.prepare_text(kMaxTimeSize), micros));
}

void append_two_digits(Buffer& out, char before, std::int32_t value) {
  out.append(before);
  out.advance_to(write_digits<2>(out.prepare_text(2), static_cast<std::uint32_t>(value)));
}

// Joins the parts of an interval. A positive part gets a sign only if it follows a negative one.
class IntervalWriter {
 public:
  explicit IntervalWriter(Buffer& out) : out_(out) {}

  void add(std::int32_t count, std::string_view unit) {
    if (count == 0) return;
    append_integer(out_, begin_part(count));
    out_.append(unit);
    if (count != 1) out_.append('s');
  }

  void finish(std::int64_t micros) {
    if (micros != 0 || previous_ == 0) append_clock(out_, begin_part(micros));
  }

 private:
  // Returns the magnitude.
  std::uint64_t begin_part(std::int64_t value) {
    if (previous_ != 0) out_.append(' ');
    if (value < 0 || previous_ < 0) out_.append(value < 0 ? '-' : '+');
    previous_ = value;
    return value < 0 ? 0 - static_cast<std::uint64_t>(value) : static_cast<std::uint64_t>(value);
  }

  Buffer& out_;
  std::int64_t previous_ = 0;
};

// Reads what PostgreSQL prints, and whole numbers of the usual units.
class IntervalScanner {
 public:
  explicit IntervalScanner(std::string_view text) : rest_(text) {}

  std::optional<Interval> scan() {
    do {
      const bool negative = consume(rest_, "-");
      if (!negative) consume(rest_, "+");
      const std::optional<std::uint64_t> count = number();
      if (!count || !(consume(rest_, ":") ? add_clock(*count, negative) : add_units(*count, negative)))
        return {};
      rest_ = trim(rest_);
    } while (!rest_.empty());
    const Interval interval{static_cast<std::int64_t>(sum_[0]), static_cast<std::int32_t>(sum_[1]),
                            static_cast<std::int32_t>(sum_[2])};
    if (interval.micros != sum_[0] || interval.days != sum_[1] || interval.months != sum_[2]) return {};
    return interval;
  }

 private:
  struct Unit {
    std::string_view name;
    std::size_t field;
    std::int64_t size;
  };

  static constexpr std::int64_t kMinute = 60 * kMicrosPerSecond;
  static constexpr auto kUnits = std::to_array<Unit>({{"year", 2, 12},
                                                      {"month", 2, 1},
                                                      {"mon", 2, 1},
                                                      {"week", 1, 7},
                                                      {"day", 1, 1},
                                                      {"hour", 0, 60 * kMinute},
                                                      {"minute", 0, kMinute},
                                                      {"min", 0, kMinute},
                                                      {"second", 0, kMicrosPerSecond},
                                                      {"sec", 0, kMicrosPerSecond}});

  std::string_view take_any_of(std::string_view characters) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(characters));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::optional<std::uint64_t> number() {
    const std::string_view digits = take_any_of("0123456789");
    std::uint64_t value = 0;
    if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc{}) return std::nullopt;
    return value;
  }

  bool add_units(__int128_t count, bool negative) {
    rest_ = trim(rest_);
    const auto* const unit =
        std::ranges::find_if(kUnits, [this](const Unit& each) { return consume(rest_, each.name); });
    if (unit == kUnits.end()) return false;
    consume(rest_, "s");
    sum_.at(unit->field) += (negative ? -count : count) * unit->size;
    return rest_.empty() || is_space(rest_.front());
  }

  bool add_clock(__int128_t hours, bool negative) {
    const std::optional<WrittenTime> within =
        parse_written_time("2000-01-01T00:" + std::string(take_any_of("0123456789:.")));
    if (!within) return false;
    const __int128_t micros = hours * 60 * kMinute + within->micros;
    sum_[0] += negative ? -micros : micros;
    return rest_.empty();
  }

  std::string_view rest_;
  std::array<__int128_t, 3> sum_{};  // microseconds, days, months
};

}  // namespace

std::optional<std::string> parse_interval(const Type& type, std::string_view text) {
  const std::string lower = to_lower(trim(text));
  std::optional<Interval> interval = IntervalScanner(lower).scan();
  if (type.major >= kFirstMajorWithInfiniteIntervals && (lower == "infinity" || lower == "-infinity")) {
    interval = lower == "infinity" ? kInfinity : kMinusInfinity;
  }
  if (!interval) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(&*interval), sizeof(Interval));
}

void print_time(const Type& type, Bytes datum, Buffer& out) {
  const auto micros = whole<std::uint64_t>(type, datum);
  if (micros > kMicrosPerDay) throw_malformed(type.name);
  append_clock(out, micros);
}

// | time | the zone, in seconds west of UTC |
void print_timetz(const Type& type, Bytes datum, Buffer& out) {
  constexpr std::int32_t kWeek = 7 * 86'400;
  require_size(type, datum, 12);
  const auto west = load<std::int32_t>(&datum[8]);
  if (west < -kWeek || west > kWeek) throw_malformed(type.name);
  print_time(type, datum.first(8), out);
  const std::int32_t seconds = std::abs(west);
  out.append(west > 0 ? '-' : '+');
  if (seconds < 10 * 3600) out.append('0');
  append_integer(out, seconds / 3600);
  if (seconds % 3600 != 0) append_two_digits(out, ':', seconds / 60 % 60);
  if (seconds % 60 != 0) append_two_digits(out, ':', seconds % 60);
}

void print_interval(const Type& type, Bytes datum, Buffer& out) {
  const auto interval = whole<Interval>(type, datum);
  if (type.major >= kFirstMajorWithInfiniteIntervals &&
      (interval == kInfinity || interval == kMinusInfinity)) {
    out.append(interval == kInfinity ? "infinity" : "-infinity");
    return;
  }
  IntervalWriter writer(out);
  writer.add(interval.months / 12, " year");
  writer.add(interval.months % 12, " mon");
  writer.add(interval.days, " day");
  writer.finish(interval.micros);
}

}  // namespace walsift
