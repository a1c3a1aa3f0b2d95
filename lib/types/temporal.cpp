// The text of time, timetz and interval.

#include <cstdlib>

#include "base/digits.h"
#include "pg/time.h"
#include "types/printers.h"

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

}  // namespace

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
