#include "batch/cell_writer.h"

#include <algorithm>

#include "base/cursor.h"
#include "pg/time.h"
#include "types/array.h"
#include "types/encoding.h"
#include "types/numeric.h"

namespace walsift {
namespace {

// Since 1970. Dates are what ClickHouse's Date32 covers, and timestamps what all readers of Parquet agree on.
constexpr std::int32_t kFirstDate = -25'567;                        // 1900-01-01
constexpr std::int32_t kLastDate = 120'529;                         // 2299-12-31
constexpr std::int64_t kFirstTime = -719'162 * kMicrosPerDay;      // 0001-01-01 00:00
constexpr std::int64_t kLastTime = 2'932'897 * kMicrosPerDay - 1;  // 9999-12-31 23:59:59.999999

// Clamps before it shifts, as infinity would overflow.
template <class T>
bool append_since_1970(Bytes datum, T epoch, T first, T last, Buffer& to) {
  const T stored = read_at<T>(datum, 0, "a date");
  const T clamped = std::clamp<T>(stored, first - epoch, last - epoch);
  to.append_raw<T>(clamped + epoch);
  return clamped == stored;
}

bool is_copied(const ColumnType& type) {
  return type.shape == Shape::kSingle && type.scalar >= Scalar::kInt32 && type.scalar <= Scalar::kFloat64;
}

}  // namespace

CellWriter::CellWriter(const Type& source, const ColumnType& type)
    : source_(&source),
      scalar_(type.shape == Shape::kArray ? source.element.get() : &source),
      type_(type),
      width_(type.width()),
      copied_size_(is_copied(type) ? width_ : SIZE_MAX) {}

void CellWriter::append_null(ColumnData& to) const {
  if (type_.nullable) to.nulls.append('\1');
  const std::size_t size = std::max<std::size_t>(width_, 1);
  std::memset(to.values.extend(size), 0, size);
}

void CellWriter::append_filler(ColumnData& to) const {
  if (type_.shape == Shape::kArray) {
    to.end_row();
  } else {
    append_null(to);
  }
}

void CellWriter::append_exact_text(const Value& value, Buffer& out) const {
  if (value.state == Value::State::kNull) {
    out.append("NULL");
  } else {
    append_value_text(*source_, value, out);
  }
}

bool CellWriter::convert(const Value& value, ColumnData& to) const {
  const bool single = type_.shape == Shape::kSingle;
  if (value.state == Value::State::kStored) [[likely]] {
    const std::size_t nulls = to.nulls.size(), values = to.values.size();
    try {
      return single ? append_scalar(value.bytes, to) : append_array(value.bytes, to);
    } catch (const UnprintableValue&) {
      to.nulls.truncate(nulls);
      to.values.truncate(values);
      throw;
    }
  }
  if (value.state == Value::State::kPrinted && single && type_.scalar == Scalar::kText) {
    if (type_.nullable) to.nulls.append('\0');
    append_string(to.values, as_text(value.bytes));
    return true;
  }
  append_filler(to);
  return value.state == Value::State::kNull && single && type_.nullable;
}

bool CellWriter::append_array(Bytes datum, ColumnData& to) const {
  ArrayReader array(*source_, datum);
  const auto dimensions = array.dimensions();
  bool exact = dimensions.empty() || (dimensions.size() == 1 && dimensions[0].lower_bound == 1);
  const std::size_t count = dimensions.size() == 1 ? array.size() : 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Value element = array.next();
    if (element.state == Value::State::kNull) {
      append_null(to);
    } else {
      exact &= append_scalar(element.bytes, to);
    }
  }
  to.elements += count;
  to.end_row();
  return exact;
}

bool CellWriter::append_scalar(Bytes datum, ColumnData& to) const {
  if (type_.scalar == Scalar::kDecimal) return append_decimal(datum, to);
  if (type_.nullable) to.nulls.append('\0');
  switch (type_.scalar) {
    case Scalar::kText: append_text(datum, to.values); break;
    case Scalar::kBinary: append_string(to.values, as_text(datum)); break;
    case Scalar::kBool: to.values.append(read_at<std::uint8_t>(datum, 0, "a bool") != 0 ? '\1' : '\0'); break;
    case Scalar::kDate: return append_since_1970(datum, kUnixDaysAtEpoch, kFirstDate, kLastDate, to.values);
    case Scalar::kTimestamp:
    case Scalar::kTimestampTz:
      return append_since_1970(datum, kUnixMicrosAtEpoch, kFirstTime, kLastTime, to.values);
    case Scalar::kUuid:
      to.values.append_raw(__builtin_bswap64(read_at<std::uint64_t>(datum, 0, "a uuid")));
      to.values.append_raw(__builtin_bswap64(read_at<std::uint64_t>(datum, 8, "a uuid")));
      break;
    default: to.values.append(ByteCursor(datum).take(width_, "a number"));
  }
  return true;
}

bool CellWriter::append_decimal(Bytes datum, ColumnData& to) const {
  const ScaledNumeric number = Numeric(datum).scaled(type_.precision, type_.scale);
  const bool exact = number.fit == ScaledNumeric::Fit::kExact;
  if (type_.nullable) to.nulls.append(exact ? '\0' : '\1');
  store(to.values.prepare(sizeof(number.value)), number.value);
  to.values.advance(width_);
  return exact;
}

void CellWriter::append_text(Bytes datum, Buffer& to) const {
  if (scalar_->kind == TypeKind::kText && is_ascii(as_text(datum))) return append_string(to, as_text(datum));
  const std::size_t start = begin_string(to);
  append_datum_text(*scalar_, datum, to);
  end_string(to, start);
}

}  // namespace walsift
